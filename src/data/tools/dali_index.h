#pragma once

#include "data/formats/shards.h"

namespace residua {

struct WrittenIndexes {
  Paths files;
  Index records = 0;
};

/// Writes DALI's index for each TFRecord file at `path`, which is a file, a pattern, or a folder
/// that holds records directly or in split folders. `out` is a folder, by default idx_files beside
/// the records; for one file it may be a name that ends in .idx.
[[nodiscard]] WrittenIndexes write_dali_indexes(const std::filesystem::path& path,
                                                const std::optional<std::filesystem::path>& out,
                                                const Notices& notices);

}  // namespace residua
