#include "data/formats/unpacked_copies.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "base/cache.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "base/ticker.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index default_limit_gibibytes = 10;
constexpr double lease_renewal_seconds = 60;
/// A lease that is this old was left by a process that was killed.
constexpr std::chrono::minutes lease_lifetime{15};

fs::path copies_folder() {
  const auto cache = cache_folder();
  return cache ? *cache / unpacked_topic : fs::path();
}

fs::path source_note(const fs::path& copy) { return copy.string() + ".source"; }

std::string text_or_nothing(const fs::path& file) {
  std::string text;
  std::ignore =
      data_error_from([&] { text = as_text(read_file(file, Index{16} << 20, ErrorKind::data)); });
  return text;
}

/// In a read-only cache there is no lease, but nobody can delete a copy either.
class CopyLease {
 public:
  CopyLease()
      : path_(copies_folder() / fmt::format("{:016x}.{}.lease", 0, unique_name())),
        file_(open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)),
        renewal_(
            lease_renewal_seconds,
            [path = path_] { utimensat(AT_FDCWD, path.c_str(), nullptr, 0); }, [] {}) {}
  CopyLease(const CopyLease&) = delete;
  CopyLease& operator=(const CopyLease&) = delete;
  ~CopyLease() { unlink(path_.c_str()); }

  void add(const std::string& name) {
    const std::scoped_lock lock(mutex_);
    if (names_.insert(name).second) std::ignore = file_.write_all(name + "\n");
  }

 private:
  fs::path path_;
  Descriptor file_;
  Ticker renewal_;
  std::mutex mutex_;
  std::set<std::string> names_;
};

Index idle_bytes_limit() {
  const auto given = variable("RESIDUA_UNPACKED_GIB");
  const auto gibibytes = given ? parse_real(*given) : default_limit_gibibytes;
  if (!gibibytes || *gibibytes < 0 || *gibibytes > 1e9)
    fail_usage("RESIDUA_UNPACKED_GIB is {}.", given.value_or(""),
               Remedy("Give a number of gibibytes, such as 200."));
  return static_cast<Index>(*gibibytes * (1 << 30));
}

struct IdleCopy {
  fs::path path;
  Index bytes;
  std::pair<Index, Index> last_used;
};

std::vector<fs::path> files_among_copies() {
  std::vector<fs::path> files;
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(copies_folder(), ignored)) {
    if (is_cache_entry(entry.path())) files.push_back(entry.path());
  }
  return files;
}

bool is_abandoned(const fs::path& file) {
  std::error_code ignored;
  return fs::last_write_time(file, ignored) < fs::file_time_type::clock::now() - lease_lifetime;
}

std::vector<IdleCopy> idle_copies() {
  const std::set<std::string> leased = leased_file_names();
  std::vector<IdleCopy> copies;
  for (const fs::path& path : files_among_copies()) {
    struct stat status{};
    if (path.has_extension() || leased.contains(path.filename()) ||
        stat(path.c_str(), &status) != 0)
      continue;
    copies.push_back({path, status.st_size,
                      std::max(std::pair(status.st_atim.tv_sec, status.st_atim.tv_nsec),
                               std::pair(status.st_mtim.tv_sec, status.st_mtim.tv_nsec))});
  }
  return copies;
}

}  // namespace

void lease_unpacked_copy(const fs::path& file) {
  std::error_code ignored;
  if (!is_cache_entry(file) || !fs::equivalent(file.parent_path(), copies_folder(), ignored))
    return;
  static CopyLease lease;
  lease.add(file.filename());
}

void register_unpacked_copy(const fs::path& copy, const fs::path& source) {
  lease_unpacked_copy(copy);
  write_file_atomically(source_note(copy), {source.native()});
}

std::set<std::string> leased_file_names() {
  std::set<std::string> names;
  for (const fs::path& file : files_among_copies()) {
    if (file.extension() != ".lease" || is_abandoned(file)) continue;
    names.insert(file.filename());
    for (const std::string& copy : lines_with_text(text_or_nothing(file)))
      names.insert({copy, source_note(copy).string()});
  }
  return names;
}

void trim_unpacked_copies() {
  // A process that was killed leaves its lease, and perhaps a half-written copy.
  for (const fs::path& file : files_among_copies()) {
    if ((file.extension() == ".lease" || file.extension() == ".partial") && is_abandoned(file))
      unlink(file.c_str());
  }
  Index room = idle_bytes_limit();
  std::vector<IdleCopy> copies = idle_copies();
  std::ranges::sort(copies, std::greater(), &IdleCopy::last_used);
  for (const IdleCopy& copy : copies) {
    std::error_code ignored;
    const std::string source = text_or_nothing(source_note(copy.path));
    if (source.empty() || fs::exists(source, ignored)) {
      room -= copy.bytes;
      if (room >= 0) continue;
    }
    fs::remove(copy.path, ignored);
    fs::remove(source_note(copy.path), ignored);
  }
}

}  // namespace residua
