// A data set as two NumPy arrays, one of images and one of labels, as MedMNIST and Keras keep
// theirs.
#pragma once

#include <filesystem>

#include "data/formats/zip.h"
#include "data/image_set.h"

namespace residua {

/// An .npy file, or a member of an .npz file.
struct StoredArray {
  std::filesystem::path file;
  /// This is the member's name without .npy, and empty for an .npy file.
  std::string key = {};
  ZipMember member = {};

  [[nodiscard]] std::string name() const {
    return key.empty() ? file.string() : file.string() + "[" + key + "]";
  }
};

[[nodiscard]] std::vector<StoredArray> arrays_in_npz(const std::filesystem::path& file);

/// The labels may be numbers, one-hot rows or text. Without them, every image gets the label 0. An
/// .npy file of images is read in place, and a member of an .npz file is unpacked into memory.
[[nodiscard]] ImageSet read_arrays(const StoredArray& images,
                                   const std::optional<StoredArray>& labels);

}  // namespace residua
