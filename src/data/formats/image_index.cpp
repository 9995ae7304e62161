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
constexpr const char* topic = "indexes-1";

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

template <class Visit>
void for_each_array(ImageIndex& index, const Visit& visit) {
  for (TextList* list : {&index.files, &index.names, &index.sources.paths}) {
    visit(list->letters);
    visit(list->ends);
  }
  visit(index.places);
  visit(index.labels);
  visit(index.sources.stamps);
}

void store(const std::string& key, ImageIndex& index) {
  std::list<std::string> lengths;
  std::vector<std::string_view> pieces;
  for_each_array(index, [&](const auto& array) {
    pieces.emplace_back(lengths.emplace_back(bytes_of(bytes_in(array).size())));
    pieces.push_back(bytes_in(array));
  });
  write_cached(topic, key, pieces);
}

// The cache has checked that these are the bytes that store() wrote.
std::optional<ImageIndex> restore(const std::string& key) {
  const std::optional<std::string> stored = read_cached(topic, key);
  if (!stored) return std::nullopt;
  std::string_view rest = *stored;
  ImageIndex index;
  for_each_array(index, [&]<class Array>(Array& array) {
    const auto length = number_at<std::size_t>(rest);
    array = values_in<Array>(rest.substr(sizeof length, length));
    rest = rest.substr(sizeof length + length);
  });
  return index;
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

ImageIndex cached_index(const std::string& key, const std::function<ImageIndex()>& build) {
  if (std::optional<ImageIndex> kept = restore(key); kept && kept->sources.unchanged()) {
    return std::move(*kept);
  }
  ImageIndex index = build();
  if (!index.sources.unsettled) store(key, index);
  return index;
}

std::string key_for(const std::vector<fs::path>& paths) {
  std::string key;
  for (const fs::path& path : paths) key += fs::absolute(path).string() + '\0';
  return key;
}

}  // namespace residua
