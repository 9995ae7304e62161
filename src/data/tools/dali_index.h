#pragma once

#include "data/formats/shards.h"

namespace residua {

struct WrittenIndexes {
  Paths files;
  Index records = 0;
};

/// The TFRecord files, and the index file that each is to get.
struct DaliIndexPlan {
  Paths shards;
  Paths indexes;
};

/// `path` is a file, a pattern, or a folder that holds records directly or in split folders. `out`
/// is a folder, by default idx_files beside the records; for one file it may be a name that ends in
/// .idx.
[[nodiscard]] DaliIndexPlan plan_dali_indexes(const std::filesystem::path& path,
                                              const std::optional<std::filesystem::path>& out);

[[nodiscard]] WrittenIndexes write_dali_indexes(const DaliIndexPlan& plan, const Notices& notices);

}  // namespace residua
