#include "base/unicode.h"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "base/error.h"

namespace residua {
namespace {

/// Converts up to the first invalid sequence, appending to `result` if it is given. Returns the
/// number of bytes consumed.
std::size_t convert(std::string_view bytes, const char* from, const char* to, std::string* result) {
  iconv_t converter = iconv_open(to, from);
  if (reinterpret_cast<std::intptr_t>(converter) == -1) {
    fail("the C library cannot read {} text.", from, Remedy("Save the file as UTF-8."));
  }
  char* input = const_cast<char*>(bytes.data());  // iconv only reads it.
  std::size_t left = bytes.size();
  std::array<char, 4096> piece{};
  for (bool more = left > 0; more;) {
    char* output = piece.data();
    std::size_t room = piece.size();
    errno = 0;
    iconv(converter, &input, &left, &output, &room);
    more = errno == E2BIG;
    if (result != nullptr) result->append(piece.data(), output);
  }
  iconv_close(converter);
  return bytes.size() - left;
}

}  // namespace

std::size_t valid_utf8_length(std::string_view text) {
  if (std::ranges::all_of(text, [](char letter) { return (letter & 0x80) == 0; })) {
    return text.size();
  }
  // glibc accepts code points above U+10FFFF, so the text is cut before the first of them.
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto code = [&](std::size_t at) { return static_cast<std::uint8_t>(text[at]); };
    if (code(i) > 0xf4 || (code(i) == 0xf4 && i + 1 < text.size() && code(i + 1) > 0x8f)) {
      text = text.substr(0, i);
    }
  }
  return convert(text, "UTF-8", "UTF-8", nullptr);
}

std::string utf8_from_utf32(std::string_view bytes) {
  std::string text;
  convert(bytes, "UTF-32LE", "UTF-8", &text);
  return text;
}

std::string decode_text(std::string_view bytes, const std::string& origin, ErrorKind kind,
                        bool is_cut) {
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  std::string text;
  std::size_t taken = 0;
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff")) {
    taken = convert(bytes, "UTF-16", "UTF-8", &text);
  } else {
    taken = std::min(valid_utf8_length(bytes), bytes.find('\0'));
    text = bytes.substr(0, taken);
  }
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  if (bytes.size() - taken < (is_cut ? 4 : 1)) return text;
  Thrower{kind}(in_file(origin, 1 + std::ranges::count(text, '\n')), "not UTF-8 text.",
                Remedy("Save the file as UTF-8; in a spreadsheet, choose \"CSV UTF-8\"."));
}

}  // namespace residua
