#include "data/formats/idx.h"

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "data/classes.h"
#include "data/formats/gzip.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr Index max_idx_bytes = Index{16} << 30;

struct ByteArray {
  std::vector<Index> dimensions;
  Bytes values;
};

ByteArray parse_array(const NamedBytes& file) {
  MaybeGzipReader reader(file.bytes, file.name);
  const auto read_exactly = [&](Index count) {
    Bytes bytes = reader.read(count);
    if (std::ssize(bytes) < count) {
      fail_data(in_file(file.name), "the file is {}.", file.bytes.empty() ? "empty" : "cut short",
                Remedy("Copy or download it again."));
    }
    return bytes;
  };
  constexpr std::uint8_t unsigned_bytes = 0x08;
  const Bytes magic = read_exactly(4);
  if (magic[0] != 0 || magic[1] != 0 || magic[2] != unsigned_bytes || magic[3] == 0) {
    fail_data(in_file(file.name), "not an IDX file of unsigned bytes.",
              Remedy("Copy or download it again."));
  }
  ByteArray array;
  Index count = 1;
  for (std::uint8_t axis = 0; axis < magic[3]; ++axis) {
    Index size = 0;
    for (const std::uint8_t byte : read_exactly(4)) size = size * 256 + byte;
    if (size == 0)
      fail_data(in_file(file.name), "the file holds no data.", Remedy("Check where it came from."));
    if (size > max_idx_bytes / count) {
      fail_data(in_file(file.name),
                "the header claims more than the limit of {}. The file is probably damaged.",
                format_bytes(max_idx_bytes));
    }
    count *= size;
    array.dimensions.push_back(size);
  }
  array.values = read_exactly(count);
  // Reading on to the end also checks gzip's checksum.
  if (!reader.read(1).empty()) {
    fail_data(in_file(file.name), "the file is longer than its header says.",
              Remedy("Copy or download it again."));
  }
  return array;
}

fs::path labels_beside(const fs::path& images) {
  std::string name = images.filename().string();
  const std::size_t at = lowercase(name).rfind("images");
  name.replace(at, 6, "labels");
  name[lowercase(name).find("idx", at) + 3] = '1';
  if (name.ends_with(".gz")) name.resize(name.size() - 3);
  for (const char* suffix : {"", ".gz"}) {
    const fs::path labels = images.parent_path() / (name + suffix);
    if (std::error_code ignored; fs::is_regular_file(labels, ignored)) return labels;
  }
  fail_data(in_file(images), "its labels are missing.",
            Remedy("Put {} or {}.gz beside it.", name, name));
}

}  // namespace

ImageSet parse_idx(const NamedBytes& images, const NamedBytes& labels) {
  const auto pixels = std::make_shared<const ByteArray>(parse_array(images));
  const std::vector<Index>& size = pixels->dimensions;
  const Index channels = size.size() == 4 ? size[3] : 1;
  if (size.size() < 3 || size.size() > 4 || (channels != 1 && channels != 3)) {
    fail_data(in_file(images.name), "does not hold grey or RGB images.",
              Remedy("Check that it is the file of images."));
  }
  const ByteArray numbers = parse_array(labels);
  if (numbers.dimensions != std::vector{size[0]}) {
    fail_data(in_file(labels.name), "holds {} labels, but {} holds {} images.",
              numbers.values.size(), images.name, size[0],
              Remedy("Use files that belong together."));
  }
  if (size[1] > max_image_pixels / size[2]) {
    fail_data(in_file(images.name),
              "its images are past the limit of {} pixels. The file is probably damaged.",
              format_count(max_image_pixels));
  }
  ImageSet set{images.name, "IDX", {numbers.values.begin(), numbers.values.end()}};
  set.kind = SetKind::idx_files;
  set.read = [pixels, channels](Index i) {
    Image image = blank_image(pixels->dimensions[1], pixels->dimensions[2], channels);
    std::copy_n(&pixels->values[i * image.pixels.size()], image.pixels.size(),
                image.pixels.begin());
    return image;
  };
  set.name = [file = images.name](Index i) { return fmt::format("{}#{}", file, i); };
  number_classes(set, Numbering::Basis::format);
  return set;
}

bool is_idx_images_file(const fs::path& path) {
  std::string name = lowercase(path.filename().string());
  std::ranges::replace(name, '.', '-');
  if (name.ends_with("-gz")) name.resize(name.size() - 3);
  return name.ends_with("images-idx3-ubyte") || name.ends_with("images-idx4-ubyte");
}

ImageSet read_idx(const fs::path& images) {
  const fs::path labels = labels_beside(images);
  return parse_idx({images.string(), read_file(images, max_idx_bytes, ErrorKind::data)},
                   {labels.string(), read_file(labels, max_idx_bytes, ErrorKind::data)});
}

}  // namespace residua
