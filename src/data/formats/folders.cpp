#include "data/formats/folders.h"

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "data/image/decode.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

// Includes formats that we cannot decode: better to name such a file than to leave it out unseen.
bool looks_like_image(const fs::path& file) {
  constexpr std::array<std::string_view, 10> extensions{".jpg",  ".jpeg", ".jpe", ".jfif", ".png",
                                                        ".webp", ".bmp",  ".gif", ".tif",  ".tiff"};
  return std::ranges::count(extensions, lowercase(file.extension().string())) > 0;
}

void collect_images(const fs::path& folder, std::vector<std::string>& files, int depth = 0) {
  constexpr int max_depth = 16;
  if (depth > max_depth) {
    fail_data("{}: folders nest more than {} deep. Look for a link that leads in a circle.",
              folder.string(), max_depth);
  }
  const FolderListing listing = list_folder(folder);
  for (const fs::path& file : listing.files) {
    if (looks_like_image(file)) files.push_back(file.string());
  }
  for (const fs::path& inner : listing.folders) collect_images(inner, files, depth + 1);
}

void attach_files(ImageSet& set, std::vector<std::string> paths) {
  const auto files = std::make_shared<const std::vector<std::string>>(std::move(paths));
  set.load = [files](Index i) { return read_image((*files)[i]); };
  set.name = [files](Index i) { return (*files)[i]; };
}

}  // namespace

FolderListing list_folder(const fs::path& folder) {
  FolderListing listing;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name.starts_with('.') || name == "__MACOSX") continue;
    std::error_code broken_link;
    (entry->is_directory(broken_link) ? listing.folders : listing.files).push_back(entry->path());
  }
  if (error) fail_data("{}: {}. Check the path.", folder.string(), error.message());
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

ImageSet read_class_folders(const fs::path& root) {
  ImageSet set;
  set.origin = root.string();
  std::vector<std::string> files;
  for (const fs::path& folder : list_folder(root).folders) {
    collect_images(folder, files);
    set.labels.resize(files.size(), static_cast<std::int32_t>(set.classes.size()));
    set.classes.push_back(class_name_of(folder.filename().string()));
  }
  if (files.empty()) {
    fail_data(
        "{}: found no data set. Expected IDX files, or a folder per class with JPEG or PNG "
        "images, as in train/cat/1.jpg.",
        root.string());
  }
  attach_files(set, std::move(files));
  return set;
}

ImageSet read_unlabelled(const std::vector<fs::path>& paths) {
  std::vector<std::string> files;
  for (const fs::path& path : paths) {
    const std::size_t before = files.size();
    if (std::error_code ignored; fs::exists(path, ignored) && !fs::is_directory(path, ignored)) {
      files.push_back(path.string());
    } else {
      collect_images(path, files);
    }
    if (files.size() == before) {
      fail_data("{}: found no JPEG or PNG images. Check the path.", path.string());
    }
  }
  ImageSet set;
  set.origin = paths.size() == 1 ? paths.front().string() : "the given paths";
  set.labels.resize(files.size());
  set.numbered = true;
  attach_files(set, std::move(files));
  return set;
}

}  // namespace residua
