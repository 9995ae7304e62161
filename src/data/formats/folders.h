#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace residua {

struct FolderListing {
  std::vector<std::string> files;
  std::vector<std::string> folders;
};

/// Returns the sorted names. Links are followed. Clutter is left out unless it is asked for.
[[nodiscard]] FolderListing list_folder(const std::filesystem::path& folder,
                                        bool with_clutter = false);

}  // namespace residua
