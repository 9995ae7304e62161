#include "data/formats/folders.h"

#include <dirent.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "data/formats/file_kinds.h"

namespace residua {

FolderListing list_folder(const std::filesystem::path& folder, bool with_clutter) {
  // std::filesystem would take far more memory than readdir.
  const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir(folder.c_str()), closedir);
  if (!open) fail_data(in_file(folder), "{}.", last_system_error(), Remedy("Check the path."));
  FolderListing listing;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(open.get());
    if (entry == nullptr) break;
    std::string name = static_cast<const char*>(entry->d_name);
    if (with_clutter ? name == "." || name == ".." : is_clutter(name)) continue;
    std::error_code broken_link;
    const bool unsure = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    const bool is_folder = unsure ? std::filesystem::is_directory(folder / name, broken_link)
                                  : entry->d_type == DT_DIR;
    (is_folder ? listing.folders : listing.files).push_back(std::move(name));
  }
  if (errno != 0) fail_data(in_file(folder), "{}.", last_system_error(), Remedy("Check the path."));
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

}  // namespace residua
