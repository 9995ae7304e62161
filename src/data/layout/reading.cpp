#include "data/layout/reading.h"

namespace residua {

TreeImages images_of(const SharedTree& tree, FileIds files, std::string origin) {
  ImageSet set{std::move(origin), "", std::vector<std::int32_t>(files.size())};
  const auto kept = std::make_shared<const FileIds>(files);
  set.name = [tree, kept](Index i) { return tree->path((*kept)[i]); };
  set.file = [tree, kept](Index i) { return tree->holder((*kept)[i]); };
  set.read = [tree, kept](Index i) { return tree->read((*kept)[i], max_image_file_bytes); };
  return {std::move(set), std::move(files)};
}

TreeImages subset_of(const TreeImages& images, std::vector<std::uint32_t> positions) {
  FileIds files;
  files.reserve(positions.size());
  for (const std::uint32_t position : positions) files.push_back(images.files[position]);
  return {subset_of(images.set, std::move(positions)), std::move(files)};
}

}  // namespace residua
