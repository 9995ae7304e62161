#include "data/open.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/formats/folders.h"
#include "data/formats/idx.h"

namespace residua {
namespace {

namespace fs = std::filesystem;
using Paths = std::vector<fs::path>;
using Reader = ImageSet (*)(const fs::path&);

/// Where the splits lie and how to read them, so that only those that are wanted are read.
struct Layout {
  Reader read = nullptr;
  std::optional<fs::path> train;
  std::optional<fs::path> validation;
};

/// The path that goes by the earliest of `names`, in any letter case.
template <class Matches>
std::optional<fs::path> find_split(const Paths& paths, std::initializer_list<const char*> names,
                                   const Matches& matches) {
  for (const char* name : names) {
    for (const fs::path& path : paths) {
      if (matches(lowercase(path.filename().string()), name)) return path;
    }
  }
  return std::nullopt;
}

template <class Matches>
Layout find_splits(Reader read, const Paths& paths, const Matches& matches) {
  return {read, find_split(paths, {"train", "training"}, matches),
          find_split(paths, {"val", "valid", "validation", "t10k", "test", "testing"}, matches)};
}

Layout idx_layout(const fs::path& folder, Paths files) {
  // A file and its gzipped twin are one; the plain one sorts first.
  const auto twins = std::ranges::unique(files, [](const fs::path& plain, const fs::path& packed) {
    return plain.string() + ".gz" == packed.string();
  });
  files.erase(twins.begin(), twins.end());
  Layout layout = find_splits(read_idx, files, [](const std::string& file, const char* name) {
    return file.find(std::string(name) + "-images") != std::string::npos;
  });
  if (files.size() == 1 && !layout.validation) layout.train = files.front();
  if (files.size() > 1 && (files.size() > 2 || !layout.train || !layout.validation)) {
    fail_data(
        "{}: holds {} IDX image files and it is unclear which to use. Name the files "
        "themselves with --data and --val-data.",
        folder.string(), files.size());
  }
  return layout;
}

Layout find_layout(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_regular_file(path, ignored)) {
    if (is_idx_images_file(path)) return {read_idx, path, std::nullopt};
    fail_data(
        "{}: not a data set. Give a folder, or an IDX file such as "
        "train-images-idx3-ubyte.gz.",
        path.string());
  }
  FolderListing listing = list_folder(path);
  std::erase_if(listing.files, [](const fs::path& file) { return !is_idx_images_file(file); });
  if (!listing.files.empty()) return idx_layout(path, listing.files);

  Layout layout = find_splits(read_class_folders, listing.folders, std::equal_to<>());
  // A class may be called "train" too, but it holds images where a split holds folders.
  const auto holds_folders = [](const std::optional<fs::path>& split) {
    return split && !list_folder(*split).folders.empty();
  };
  const bool only_splits = layout.train && layout.validation && listing.folders.size() <= 3;
  if (only_splits || holds_folders(layout.train) || holds_folders(layout.validation)) return layout;
  return {read_class_folders, path, std::nullopt};
}

}  // namespace

Splits open_splits(const fs::path& path) {
  const Layout layout = find_layout(path);
  Splits splits;
  if (layout.train) splits.train = layout.read(*layout.train);
  if (layout.validation) splits.validation = layout.read(*layout.validation);
  return splits;
}

ImageSet open_for_scoring(const fs::path& path) {
  const Layout layout = find_layout(path);
  return layout.read(layout.validation ? *layout.validation : layout.train.value());
}

}  // namespace residua
