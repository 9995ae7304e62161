// A data set as two NumPy arrays, one of images and one of labels, as MedMNIST and Keras keep
// theirs.
#pragma once

#include <filesystem>

#include "data/formats/zip.h"
#include "data/image/npy.h"
#include "data/image_set.h"

namespace residua {

/// An array that a library's caller owns, and that is read where it lies.
struct BorrowedArray {
  NpyHeader header;
  ByteView elements;
};

/// An .npy file, a member of an .npz file, or a borrowed array.
struct StoredArray {
  /// For a borrowed array, this is only a name for messages.
  std::filesystem::path file;
  /// This is the member's name without .npy, and empty for an .npy file.
  std::string key = {};
  ZipMember member = {};
  std::optional<BorrowedArray> borrowed = {};
  /// These are the headings of an array of labels that was a data frame.
  std::vector<std::string> columns = {};

  [[nodiscard]] std::string name() const {
    return key.empty() ? file.string() : file.string() + "[" + key + "]";
  }
};

struct ImageArrays {
  StoredArray images;
  std::optional<StoredArray> labels = {};
};

[[nodiscard]] std::vector<StoredArray> arrays_in_npz(const std::filesystem::path& file);

/// The labels may be numbers, one-hot rows or text. Without them, every image gets the label 0. An
/// .npy file of images is read in place, and a member of an .npz file is unpacked into memory.
[[nodiscard]] ImageSet read_arrays(const StoredArray& images,
                                   const std::optional<StoredArray>& labels);

}  // namespace residua
