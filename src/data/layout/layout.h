// Works out what a path holds. A tree is listed once, recognisers propose readings of the listing,
// and the one that explains the files is taken. If none does, or two do, the error says which flags
// would settle it.
#pragma once

#include "data/layout/reading.h"

namespace residua {

struct Layout {
  /// There is at least one.
  Parts parts;
  /// These are the image files that are in no part.
  std::vector<LeftOut> left_out = {};
  std::vector<std::string> remarks = {};
  /// This is the error for a command that needs the labels of an unlabelled part.
  std::optional<Problem> no_labels = {};
  /// The path is a folder of images and nothing more.
  bool is_flat = false;
};

/// `path` may be a pattern for shards. The result must not outlive `options`.
[[nodiscard]] Layout find_layout(const std::filesystem::path& path, const LayoutOptions& options);

/// Returns every image at or below the paths, without labels.
[[nodiscard]] ImageSet read_unlabelled(const std::vector<std::filesystem::path>& paths,
                                       const Notices& notices = {});

}  // namespace residua
