#include "data/formats/folders.h"

#include <dirent.h>

#include <algorithm>
#include <array>
#include <memory>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "data/classes.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

/// Calls `visit(name, is_folder)` for each entry until it returns false. It uses readdir because
/// std::filesystem would take far more memory.
template <class Visit>
void for_each_entry(const fs::path& folder, const Visit& visit) {
  const std::unique_ptr<DIR, int (*)(DIR*)> open(opendir(folder.c_str()), closedir);
  if (!open) fail_data(in_file(folder), "{}.", last_system_error(), Remedy("Check the path."));
  while (true) {
    errno = 0;
    const dirent* entry = readdir(open.get());
    if (entry == nullptr) break;
    const std::string name = static_cast<const char*>(entry->d_name);
    if (is_clutter(name)) continue;
    std::error_code broken_link;
    const bool unsure = entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN;
    if (!visit(name,
               unsure ? fs::is_directory(folder / name, broken_link) : entry->d_type == DT_DIR)) {
      return;
    }
  }
  if (errno != 0) fail_data(in_file(folder), "{}.", last_system_error(), Remedy("Check the path."));
}

void check_depth(const fs::path& folder, int depth) {
  constexpr int max_depth = 16;
  if (depth > max_depth) {
    fail_data(in_file(folder), "folders nest more than {} deep.", max_depth,
              Remedy("Look for a link that leads in a circle."));
  }
}

void collect_images(const fs::path& root, const fs::path& below, ImageIndex& index, int depth = 0) {
  check_depth(root / below, depth);
  index.sources.watch(root / below);
  const FolderListing listing = list_folder(root / below);
  const std::string prefix = (below / "").string();
  for (const std::string& file : listing.files) {
    if (looks_like_image(file)) index.files.push_back(prefix + file);
  }
  for (const std::string& inner : listing.folders) {
    collect_images(root, below / inner, index, depth + 1);
  }
}

bool reaches_an_image(const fs::path& folder, int depth) {
  check_depth(folder, depth);
  bool found = false;
  for_each_entry(folder, [&](const std::string& name, bool is_folder) {
    found = is_folder ? reaches_an_image(folder / name, depth + 1) : looks_like_image(name);
    return !found;
  });
  return found;
}

ImageIndex index_class_folders(const fs::path& root, const Notices& notices) {
  ImageIndex index;
  index.sources.watch(root);
  const std::vector<std::string> folders = list_folder(root).folders;
  std::vector<ImageIndex> parts(folders.size());
  ProgressCounter progress(notices, "listing folders", std::ssize(folders));
  parallel_parts(std::ssize(folders), [&](Index i) {
    collect_images(root, folders[i], parts[i]);
    progress.advance();
  });
  for (std::size_t i = 0; i < folders.size(); ++i) {
    index.files.append(parts[i].files);
    index.sources.append(parts[i].sources);
    index.labels.resize(index.files.size(), static_cast<std::int32_t>(i));
    index.names.push_back(class_name_of(folders[i]));
    parts[i] = {};
  }
  return index;
}

}  // namespace

bool is_clutter(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir" || name == "lost+found" ||
         name == "Thumbs.db";
}

bool looks_like_image(std::string_view name) {
  constexpr std::array<std::string_view, 14> extensions{".jpg",  ".jpeg", ".jpe", ".jfif", ".png",
                                                        ".webp", ".bmp",  ".gif", ".tif",  ".tiff",
                                                        ".heic", ".avif", ".jp2", ".jxl"};
  const std::size_t dot = name.rfind('.');
  return dot < name.size() && std::ranges::count(extensions, lowercase(name.substr(dot))) > 0;
}

FolderListing list_folder(const fs::path& folder) {
  FolderListing listing;
  for_each_entry(folder, [&](const std::string& name, bool is_folder) {
    (is_folder ? listing.folders : listing.files).push_back(name);
    return true;
  });
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

bool holds_images(const fs::path& folder) { return reaches_an_image(folder, 0); }

void attach_files(ImageSet& set, const fs::path& root, TextList files) {
  set.name = [root, kept = std::make_shared<const TextList>(std::move(files))](Index i) {
    return (root / (*kept)[i]).string();
  };
  set.file = set.name;
  set.read = [name = set.name](Index i) {
    return read_file(name(i), max_image_file_bytes, ErrorKind::data);
  };
}

ImageSet read_class_folders(const fs::path& root, const Notices& notices) {
  ImageIndex index = cached_index("folders " + key_for({root}),
                                  [&] { return index_class_folders(root, notices); });
  if (index.labels.empty()) {
    fail_data(in_file(root), "found no data set.",
              Remedy("Expected a folder per class, as in train/cat/1.jpg, or TFRecord, TFDS, "
                     "WebDataset, CIFAR or IDX files, or a list of paths and labels."));
  }
  ImageSet set{root.string(), "class folders", std::move(index.labels), index.names.strings()};
  attach_files(set, root, std::move(index.files));
  return set;
}

ImageSet read_unlabelled(const std::vector<fs::path>& paths) {
  ImageIndex index;
  for (const fs::path& path : paths) {
    const Index before = index.files.size();
    if (std::error_code ignored; fs::exists(path, ignored) && !fs::is_directory(path, ignored)) {
      index.files.push_back(path.native());
    } else {
      collect_images("", path, index);
    }
    if (index.files.size() == before) {
      fail_data(in_file(path), "found no images.", Remedy("Check the path."));
    }
  }
  ImageSet set{paths.size() == 1 ? paths.front().string() : "the given paths", "unlabelled images"};
  set.labels.resize(index.files.size());
  number_classes(set, Numbering::Basis::format);
  attach_files(set, "", std::move(index.files));
  return set;
}

}  // namespace residua
