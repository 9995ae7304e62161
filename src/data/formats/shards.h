#pragma once

#include "data/formats/image_index.h"
#include "data/image_set.h"
#include "data/notices.h"

// What formats that keep many images in a file have in common.
namespace residua {

using Paths = std::vector<std::filesystem::path>;

/// Returns the shards that a pattern such as train-* or shard-{000..127}.tar matches, sorted.
[[nodiscard]] Paths files_matching(const std::string& pattern);

/// Indexes one shard: fills in `places`, `labels` and, if labels are positions in it, `names`.
using ShardScan =
    std::function<void(const std::filesystem::path& shard, const InputFile& bytes, ImageIndex&)>;

/// Scans the shards side by side, gzipped ones after unpacking them into the cache.
[[nodiscard]] ImageIndex index_shards(const Paths& shards, const ShardScan& scan,
                                      const Notices& notices);

/// Takes the image out of its record's bytes, which are short if the file is. Its data error gives
/// the cause alone.
using Unwrap = std::function<Bytes(Bytes record, const Place& place)>;

/// A set that reads by the index, and has its labels, but has no classes yet. However many shards
/// there are, it leaves the process half of its file descriptors.
[[nodiscard]] ImageSet open_shards(const Paths& shards, ImageIndex index, Unwrap unwrap);

/// Serves small reads that move forward through a file from larger ones.
class ReadAhead {
 public:
  explicit ReadAhead(const InputFile& file) : file_(&file) {}

  /// Short at the file's end, and valid until the next call.
  [[nodiscard]] std::string_view view(Index offset, Index count);

 private:
  const InputFile* file_;
  Index start_ = 0;
  Bytes bytes_;
};

}  // namespace residua
