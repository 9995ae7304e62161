#include "data/formats/shards.h"

#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>

#include "base/error.h"
#include "base/parallel.h"
#include "data/formats/unpack.h"

namespace residua {
namespace {

/// Keeps the first shards that are asked for open, and opens the others for each read. Under a
/// shuffle, replacing open ones would gain nothing.
class OpenShards {
 public:
  explicit OpenShards(TextList paths) : paths_(std::move(paths)), open_(paths_.size()) {}
  OpenShards(const OpenShards&) = delete;
  OpenShards& operator=(const OpenShards&) = delete;
  ~OpenShards() {
    kept_by_all() -= std::ranges::count_if(open_, [](const auto& file) { return file != nullptr; });
  }

  std::shared_ptr<const InputFile> operator[](Index shard) {
    if (const std::scoped_lock lock(mutex_); open_[shard]) return open_[shard];
    auto file = std::make_shared<const InputFile>(paths_[shard]);
    const std::scoped_lock lock(mutex_);
    if (!open_[shard] && kept_by_all() < allowance_) {
      open_[shard] = file;
      ++kept_by_all();
    }
    return file;
  }

 private:
  static std::atomic<Index>& kept_by_all() {
    static std::atomic<Index> count = 0;
    return count;
  }

  static Index allowance() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<Index>(std::min<rlim_t>(limit.rlim_cur / 2, 1U << 16U)) - thread_count();
  }

  TextList paths_;
  std::vector<std::shared_ptr<const InputFile>> open_;
  Index allowance_ = allowance();
  std::mutex mutex_;
};

struct ShardedImages {
  [[nodiscard]] std::string name(Index image) const {
    const Place& place = places[image];
    const auto first = std::ranges::lower_bound(places, place.shard, {}, &Place::shard);
    return fmt::format("{}, record {} at byte {}", shards[place.shard].string(),
                       image - (first - places.begin()), place.offset);
  }

  [[nodiscard]] Bytes read(Index image) const {
    const Place& place = places[image];
    Bytes record;
    if (const auto error = data_error_from(
            [&] { record = (*files)[place.shard]->read(place.offset, place.length); })) {
      fail_data(in_file(name(image)), "cannot be read: {}", *error);
    }
    if (const auto error = data_error_from([&] { record = unwrap(std::move(record), place); })) {
      fail_data(in_file(name(image)), "{}.", *error, Remedy("Copy or write the file again."));
    }
    return record;
  }

  Paths shards;
  std::vector<Place> places;
  Unwrap unwrap;
  std::unique_ptr<OpenShards> files;
};

ImageIndex join_indexes(std::vector<ImageIndex> parts) {
  ImageIndex whole;
  std::size_t count = 0;
  for (const ImageIndex& part : parts) count += part.places.size();
  whole.places.reserve(count);
  whole.labels.reserve(count);
  std::map<std::string, std::int32_t> label_of;
  for (ImageIndex& part : parts) {
    std::vector<std::int32_t> renamed;
    for (const std::string& name : part.names.strings()) {
      const auto [entry, added] = label_of.emplace(name, whole.names.size());
      if (added) whole.names.push_back(name);
      renamed.push_back(entry->second);
    }
    for (const std::int32_t label : part.labels) {
      whole.labels.push_back(renamed.empty() || label == no_label ? label : renamed[label]);
    }
    for (Place place : part.places) {
      place.shard = static_cast<std::uint32_t>(whole.files.size());
      whole.places.push_back(place);
    }
    whole.files.append(part.files);
    whole.sources.append(part.sources);
    part = {};
  }
  return whole;
}

}  // namespace

ImageIndex index_shards(const Paths& shards, const ShardScan& scan, const Notices& notices) {
  std::vector<ImageIndex> parts(shards.size());
  ProgressCounter progress(notices, "indexing shards", std::ssize(shards));
  parallel_parts(std::ssize(shards), [&](Index i) {
    ImageIndex& part = parts[i];
    part.sources.watch(shards[i]);
    const std::filesystem::path plain = unpacked(shards[i]);
    if (plain != shards[i]) part.sources.watch_own(plain);
    part.files.push_back(std::filesystem::absolute(plain).native());
    scan(shards[i], InputFile(plain), part);
    progress.advance();
  });
  return join_indexes(std::move(parts));
}

ImageSet open_shards(const Paths& shards, ImageIndex index, Unwrap unwrap) {
  const auto images = std::make_shared<const ShardedImages>(
      ShardedImages{shards, std::move(index.places), std::move(unwrap),
                    std::make_unique<OpenShards>(std::move(index.files))});
  return {.origin = shards.size() == 1
                        ? shards.front().string()
                        : fmt::format("{} and {} more", shards.front().string(), shards.size() - 1),
          .labels = std::move(index.labels),
          .read = [images](Index i) { return images->read(i); },
          .name = [images](Index i) { return images->name(i); }};
}

std::string_view ReadAhead::view(Index offset, Index count) {
  constexpr Index least = Index{16} << 10;
  count = std::min(count, file_->size() - offset);
  if (count <= 0) return {};
  if (offset < start_ || offset + count > start_ + std::ssize(bytes_)) {
    start_ = offset;
    bytes_ = file_->read(offset, std::max(count, least));
  }
  return as_text(bytes_).substr(offset - start_, count);
}

}  // namespace residua
