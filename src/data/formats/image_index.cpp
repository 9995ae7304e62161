#include "data/formats/image_index.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <chrono>
#include <list>
#include <optional>

#include "base/binary.h"
#include "base/cache.h"
#include "base/checksum.h"
#include "base/parallel.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Raise this number when the stored layout changes, or when a reader would index the same files
/// differently.
constexpr const char* topic = "indexes-2";

struct stat status_of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) status.st_size = -1;
  return status;
}

// The stamp includes ctime, which also changes when a copy preserves the modification time.
std::uint64_t stamp_of(const struct stat& status) {
  return fingerprint(fmt::format("{} {}.{} {}.{}", status.st_size, status.st_mtim.tv_sec,
                                 status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
                                 status.st_ctim.tv_nsec));
}

bool changed_just_now(const struct stat& status) {
  using namespace std::chrono;
  const auto age = system_clock::now().time_since_epoch() - seconds(status.st_ctim.tv_sec) -
                   nanoseconds(status.st_ctim.tv_nsec);
  // Some file systems, such as Lustre, keep whole seconds.
  return abs(age) < (status.st_ctim.tv_nsec == 0 ? milliseconds(2000) : milliseconds(12));
}

}  // namespace

void Sources::watch(const fs::path& path) {
  const struct stat status = status_of(path);
  paths.push_back(fs::absolute(path).native());
  stamps.push_back(stamp_of(status));
  unsettled = unsettled || changed_just_now(status);
}

void Sources::watch_own(const fs::path& path) {
  paths.push_back(fs::absolute(path).native());
  stamps.push_back(stamp_of(status_of(path)));
}

void Sources::append(const Sources& more) {
  paths.append(more.paths);
  stamps.insert(stamps.end(), more.stamps.begin(), more.stamps.end());
  unsettled = unsettled || more.unsettled;
}

bool Sources::unchanged() const {
  std::vector<std::uint64_t> now(stamps.size());
  parallel_for(paths.size(), [&](Range part) {
    for (Index i = part.begin; i < part.end; ++i) now[i] = stamp_of(status_of(paths[i]));
  });
  return now == stamps;
}

void store_index(const std::string& key, const std::vector<std::string_view>& arrays) {
  std::list<std::string> lengths;
  std::vector<std::string_view> pieces;
  for (const std::string_view array : arrays)
    pieces.insert(pieces.end(), {lengths.emplace_back(bytes_of(array.size())), array});
  write_cached(topic, key, pieces);
}

std::optional<std::string> stored_index(const std::string& key) { return read_cached(topic, key); }

std::string key_for(const std::vector<fs::path>& paths) {
  std::string key;
  for (const fs::path& path : paths) key += fs::absolute(path).string() + '\0';
  return key;
}

}  // namespace residua
