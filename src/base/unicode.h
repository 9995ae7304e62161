#pragma once

#include <string>
#include <string_view>

#include "residua/error.h"

namespace residua {

/// Returns the length of the longest prefix that is valid UTF-8.
[[nodiscard]] std::size_t valid_utf8_length(std::string_view text);

/// Converts little-endian UTF-32, up to the first code that is not a character.
[[nodiscard]] std::string utf8_from_utf32(std::string_view bytes);

/// Converts a text file's contents to UTF-8, from UTF-8 or from UTF-16 with a byte-order mark.
/// Anything else is an error of `kind` that names `origin` and the line. If the bytes are `is_cut`
/// from a longer text, their last character may be incomplete.
[[nodiscard]] std::string decode_text(std::string_view bytes, const std::string& origin,
                                      ErrorKind kind, bool is_cut = false);

}  // namespace residua
