#pragma once

#include "data/formats/image_index.h"
#include "data/image_set.h"
#include "data/notices.h"

// This is shared by the formats that keep many images in one file: TFRecord and WebDataset.
namespace residua {

using Paths = std::vector<std::filesystem::path>;

/// Returns the shards that a pattern such as train-* or shard-{000..127}.tar matches, sorted. A
/// shard that is missing from a range is a data error.
[[nodiscard]] Paths files_matching(const std::string& pattern);

/// For a name that contains "-of-N", returns N and the text after it.
[[nodiscard]] std::optional<std::pair<Index, std::string_view>> shard_count_in(
    std::string_view name);
void warn_of_missing_shards(const Paths& shards, const Notices& notices);

/// Opens files for any thread. It keeps open the first that are asked for, and opens the others
/// anew each time: under a shuffle, evicting open ones would gain nothing.
class OpenFiles {
 public:
  explicit OpenFiles(TextList paths);
  OpenFiles(const OpenFiles&) = delete;
  OpenFiles& operator=(const OpenFiles&) = delete;
  ~OpenFiles();

  [[nodiscard]] std::string_view path(Index i) const { return paths_[i]; }
  [[nodiscard]] std::shared_ptr<const InputFile> open(Index i);

 private:
  TextList paths_;
  std::vector<std::shared_ptr<const InputFile>> open_;
  Index allowance_;
  std::mutex mutex_;
};

/// Indexes one shard: fills in `places`, `labels` and, if labels are positions in it, `names`.
using ShardScan =
    std::function<void(const std::filesystem::path& shard, const InputFile& bytes, ImageIndex&)>;

/// Scans the shards in parallel. Gzipped ones are first unpacked into the cache.
[[nodiscard]] ImageIndex index_shards(const Paths& shards, const ShardScan& scan,
                                      const Notices& notices);

/// Extracts the image from its record's bytes, which are too few if the file is cut short. Its data
/// errors name no file.
using Unwrap = std::function<Bytes(Bytes record, const Place& place)>;

/// Returns a set that reads through the index. It has labels but no classes yet. However many
/// shards there are, it leaves the process half of its file descriptors.
[[nodiscard]] ImageSet open_shards(const Paths& shards, ImageIndex index, Unwrap unwrap);

/// Buffers a file, so that small reads that move forward through it need few system calls.
class ReadAhead {
 public:
  explicit ReadAhead(const InputFile& file) : file_(&file) {}

  /// Returns a view that is valid until the next call, and is shorter at the file's end.
  [[nodiscard]] std::string_view view(Index offset, Index count);

 private:
  const InputFile* file_;
  Index start_ = 0;
  Bytes bytes_;
};

}  // namespace residua
