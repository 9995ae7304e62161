#include "data/layout/masks.h"

#include <algorithm>
#include <numeric>

#include "data/layout/folder_roles.h"
#include "data/layout/names.h"

namespace residua {
namespace {

std::string_view stem_of(std::string_view name) { return name.substr(0, name.rfind('.')); }

/// Tells whether nearly all of an image's values are among a few.
bool has_few_levels(const FileTree& tree, Index file) {
  constexpr Index few = 4;
  std::array<Index, 256> counts{};
  const auto unreadable = data_error_from([&] {
    for (const std::uint8_t level : decode_image(tree.read(file, max_image_file_bytes)).pixels)
      ++counts[level];
  });
  std::ranges::sort(counts, std::greater());
  return !unreadable && 10 * std::reduce(counts.begin(), counts.begin() + few) >=
                            9 * std::reduce(counts.begin(), counts.end());
}

std::vector<Range> mask_folders_in(const FileTree& tree, Index folder) {
  std::vector<Range> masks;
  bool has_images = false;
  for (const Index child : folders_with_images(tree, folder)) {
    has_images = has_images || names_storage(tree.folder_name(child));
    if (names_masks(tree.folder_name(child))) masks.push_back(tree.folder(child).files);
  }
  return has_images ? masks : std::vector<Range>();
}

}  // namespace

void separate_masks(const FileTree& tree, Index folder, FileIds& images, FileIds& masks) {
  const std::vector<Range> mask_folders = mask_folders_in(tree, folder);
  // 1.png may be another image than 1.jpg, so the pixels of the first such pair decide for all.
  std::optional<bool> twins_are_masks;
  const auto is_mask_of = [&](Index file, Index image) {
    const std::string_view name = tree.name(file);
    const std::string_view stem = stem_of(tree.name(image));
    if (!name.ends_with(".png") || name == tree.name(image) || !name.starts_with(stem))
      return false;
    if (stem_of(name) != stem) return names_masks(name.substr(stem.size()));
    if (!twins_are_masks)
      twins_are_masks = has_few_levels(tree, file) && !has_few_levels(tree, image);
    return *twins_are_masks;
  };
  FileIds kept;
  FileIds found;
  for (const std::int32_t file : images) {
    const auto holds_it = [&](Range files) { return file >= files.begin && file < files.end; };
    const bool is_mask = std::ranges::any_of(mask_folders, holds_it) ||
                         (!kept.empty() && is_mask_of(file, kept.back()));
    (is_mask ? found : kept).push_back(file);
  }
  // A few such pairs are a coincidence, since masks come with nearly every image.
  if (10 * found.size() < 9 * kept.size()) return;
  images = std::move(kept);
  masks.insert(masks.end(), found.begin(), found.end());
}

}  // namespace residua
