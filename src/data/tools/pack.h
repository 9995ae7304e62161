#pragma once

#include <filesystem>

#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

struct PackOptions {
  std::filesystem::path folder;
  /// By default there are enough shards for each to hold about 128 MiB.
  std::optional<Index> shards = {};
  /// Larger images are scaled until their shorter side is this long.
  std::optional<Index> shrink = {};
  int quality = 90;
  DecodeOptions decoding = {};
  std::optional<Index> max_bad_images = {};
  Notices notices = {};
};

struct PackedSplit {
  std::string name;
  Index shards = 0;
  Index images = 0;
  Index skipped_images = 0;
  Index bytes = 0;
};

/// Writes train-00000-of-N and validation-00000-of-N, with labels from 1 and the training images
/// shuffled. A folder that holds records is refused, and a failure leaves none.
[[nodiscard]] std::vector<PackedSplit> pack_records(const Splits& splits,
                                                    const PackOptions& options);

}  // namespace residua
