// NumPy's .npy format: a header that is a Python dictionary, and then the array's elements.
#pragma once

#include <optional>
#include <string>

#include "data/image/samples.h"

namespace residua {

inline constexpr std::string_view npy_signature = "\x93NUMPY";
/// NumPy's own loader refuses a header of more than 10,000 bytes.
inline constexpr Index max_npy_header_bytes = Index{1} << 14;

struct NpyHeader {
  /// This is NumPy's kind of element: b, i, u, f, or U and S for text.
  char kind = 'u';
  Index element_bytes = 1;
  std::vector<Index> shape = {};
  /// The elements begin at this offset.
  Index data_offset = 0;

  [[nodiscard]] bool holds_text() const { return kind == 'U' || kind == 'S'; }
  [[nodiscard]] Index elements() const;
  /// Returns the i-th number among `data`, which begins with the first element.
  [[nodiscard]] double number(const std::uint8_t* data, Index i) const;
  /// Writes the header of an array of numbers, with blanks to make it at least so long.
  [[nodiscard]] std::string encoded(std::size_t least_bytes = 0) const;
};

/// Returns a header without a shape for a type such as "<f4", or nothing for one that is not read.
[[nodiscard]] std::optional<NpyHeader> npy_element_type(std::string_view type);

/// Parses the header at the `start` of a file of `file_bytes`, and checks that the elements are all
/// there. Its data errors name no file.
[[nodiscard]] NpyHeader parse_npy_header(std::string_view start, Index file_bytes);

}  // namespace residua
