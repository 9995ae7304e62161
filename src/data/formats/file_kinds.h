// What a file is, as far as its name tells.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace residua {

enum class FileKind : std::uint8_t {
  other,
  /// Common formats that we cannot decode count too, so that such a file is reported as unreadable.
  image,
  /// An image of a specialist's format, such as DICOM.
  foreign_image,
  /// A data set in a format that we do not read, such as Parquet.
  foreign_container,
  table,
  records,
  tar,
  zip,
  idx_images,
  npy,
  npz,
};

[[nodiscard]] FileKind kind_of_file(std::string_view name);

[[nodiscard]] inline bool looks_like_image(std::string_view name) {
  return kind_of_file(name) == FileKind::image;
}

/// Names the format of a foreign image or container.
[[nodiscard]] std::string_view foreign_format_of(std::string_view name);

/// Returns the name without an ending such as .zip or .tar.gz.
[[nodiscard]] std::string_view without_archive_ending(std::string_view name);

/// Tells whether a name is hidden, or is one that desktops and file systems leave behind.
[[nodiscard]] bool is_clutter(std::string_view name);

}  // namespace residua
