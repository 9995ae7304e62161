#pragma once

#include <string>
#include <string_view>

#include "residua/error.h"

namespace residua {

/// How many bytes at the start are UTF-8.
[[nodiscard]] std::size_t valid_utf8_length(std::string_view text);

/// A text file's contents as UTF-8: from that, or from UTF-16 with a byte-order mark. Anything else
/// is an error of `kind` that names `origin` and the line.
[[nodiscard]] std::string decode_text(std::string_view bytes, const std::string& origin,
                                      ErrorKind kind);

}  // namespace residua
