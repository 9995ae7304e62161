#pragma once

#include <filesystem>

#include "data/image_set.h"

// IDX is the format of MNIST and its relatives, with one file of images and one of labels.
namespace residua {

/// A file's bytes, gzipped or not, and its name for messages.
struct NamedBytes {
  std::string name;
  ByteView bytes;
};

[[nodiscard]] ImageSet parse_idx(const NamedBytes& images, const NamedBytes& labels);

/// Recognises names such as train-images-idx3-ubyte.gz and t10k-images.idx3-ubyte.
[[nodiscard]] bool is_idx_images_file(const std::filesystem::path& path);

/// Reads a file of images and the file of labels beside it.
[[nodiscard]] ImageSet read_idx(const std::filesystem::path& images);

}  // namespace residua
