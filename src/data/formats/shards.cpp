#include "data/formats/shards.h"

#include <glob.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <memory>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/formats/gzip.h"
#include "data/formats/unpacked_copies.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Reads images out of shards, from any thread. It keeps open the first shards that are asked for,
/// and opens the others for each read: under a shuffle, evicting open ones would gain nothing.
class ShardedImages {
 public:
  ShardedImages(Paths shards, TextList files, std::vector<Place> places, Unwrap unwrap)
      : shards_(std::move(shards)),
        files_(std::move(files)),
        places_(std::move(places)),
        unwrap_(std::move(unwrap)),
        open_(files_.size()) {}
  ShardedImages(const ShardedImages&) = delete;
  ShardedImages& operator=(const ShardedImages&) = delete;
  ~ShardedImages() {
    kept_by_all -= std::ranges::count_if(open_, [](const auto& file) { return file != nullptr; });
  }

  [[nodiscard]] std::string name(Index image) const {
    const Place& place = places_[image];
    const auto first = std::ranges::lower_bound(places_, place.shard, {}, &Place::shard);
    return fmt::format("{}, record {} at byte {}", shards_[place.shard].string(),
                       image - (first - places_.begin()), place.offset);
  }

  [[nodiscard]] std::string file_with(Index image) const {
    return std::string(files_[places_[image].shard]);
  }

  [[nodiscard]] Bytes read(Index image) {
    const Place& place = places_[image];
    Bytes record;
    if (const auto error = data_error_from(
            [&] { record = file_of(place.shard)->read(place.offset, place.length); })) {
      fail_data(in_file(name(image)), "cannot be read: {}", *error);
    }
    if (const auto error = data_error_from([&] { record = unwrap_(std::move(record), place); })) {
      fail_data(in_file(name(image)), "{}.", *error, Remedy("Copy or write the file again."));
    }
    return record;
  }

 private:
  std::shared_ptr<const InputFile> file_of(Index shard) {
    if (const std::scoped_lock lock(mutex_); open_[shard]) return open_[shard];
    auto file = std::make_shared<const InputFile>(files_[shard]);
    const std::scoped_lock lock(mutex_);
    if (!open_[shard] && kept_by_all < allowance_) {
      open_[shard] = file;
      ++kept_by_all;
    }
    return file;
  }

  static Index allowance() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return static_cast<Index>(std::min<rlim_t>(limit.rlim_cur / 2, 1U << 16U)) - thread_count();
  }

  /// All sets of the process share one allowance of file descriptors.
  static inline std::atomic<Index> kept_by_all = 0;
  /// Messages name `shards_`. Reads go to `files_`, which for gzipped shards are unpacked copies.
  Paths shards_;
  TextList files_;
  std::vector<Place> places_;
  Unwrap unwrap_;
  std::vector<std::shared_ptr<const InputFile>> open_;
  Index allowance_ = allowance();
  std::mutex mutex_;
};

ImageIndex join_indexes(std::vector<ImageIndex> parts) {
  ImageIndex whole;
  std::size_t count = 0;
  for (const ImageIndex& part : parts) count += part.places.size();
  whole.places.reserve(count);
  whole.labels.reserve(count);
  Vocabulary names;
  for (ImageIndex& part : parts) {
    std::vector<std::int32_t> renamed;
    for (const std::string& name : part.names.strings()) renamed.push_back(names.number_of(name));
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
  whole.names = std::move(names.texts);
  return whole;
}

/// Writes {007..010} out as {007,008,009,010}, which glob() understands.
std::string with_ranges_listed(const std::string& pattern) {
  constexpr Index most = 100'000;
  const std::size_t open = pattern.rfind('{');
  const std::size_t dots = pattern.find("..", open);
  const std::size_t close = pattern.find('}', dots);
  if (close == std::string::npos) return pattern;
  const auto first = parse_integer(pattern.substr(open + 1, dots - open - 1));
  const auto last = parse_integer(pattern.substr(dots + 2, close - dots - 2));
  if (!first || !last || *first < 0 || *last < *first || *last - *first > most) return pattern;
  std::vector<std::string> numbers;
  for (Index i = 0; i <= *last - *first; ++i) {
    numbers.push_back(fmt::format("{:0{}}", *first + i, dots - open - 1));
  }
  return pattern.substr(0, open + 1) + join(numbers, ",") + pattern.substr(close);
}

}  // namespace

ImageIndex index_shards(const Paths& shards, const ShardScan& scan, const Notices& notices) {
  std::vector<ImageIndex> parts(shards.size());
  ProgressCounter progress(notices, "indexing shards", std::ssize(shards));
  parallel_parts(std::ssize(shards), [&](Index i) {
    ImageIndex& part = parts[i];
    part.sources.watch(shards[i]);
    const fs::path plain = unpacked(shards[i]);
    if (plain != shards[i]) part.sources.watch_own(plain);
    part.files.push_back(fs::absolute(plain).native());
    scan(shards[i], InputFile(plain), part);
    progress.advance();
  });
  return join_indexes(std::move(parts));
}

ImageSet open_shards(const Paths& shards, ImageIndex index, Unwrap unwrap) {
  for (Index i = 0; i < index.files.size(); ++i) lease_unpacked_copy(index.files[i]);
  const auto images = std::make_shared<ShardedImages>(shards, std::move(index.files),
                                                      std::move(index.places), std::move(unwrap));
  return {.origin = shards.size() == 1
                        ? shards.front().string()
                        : fmt::format("{} and {} more", shards.front().string(), shards.size() - 1),
          .labels = std::move(index.labels),
          .read = [images](Index i) { return images->read(i); },
          .name = [images](Index i) { return images->name(i); },
          .file = [images](Index i) { return images->file_with(i); }};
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

Paths files_matching(const std::string& pattern) {
  glob_t found{};
  glob(with_ranges_listed(pattern).c_str(), GLOB_BRACE | GLOB_NOSORT, nullptr, &found);
  Paths files(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  std::erase_if(files, [](const fs::path& file) { return file.extension() == ".idx"; });
  std::ranges::sort(files);
  return files;
}

}  // namespace residua
