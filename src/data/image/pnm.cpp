// Netpbm's formats: P1 to P3 hold bits, grey and colour as text, and P4 to P6 hold them as bytes.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "data/image/samples.h"

namespace residua {
namespace {

[[noreturn]] void fail_damaged_pnm() { fail_data("damaged PNM (it is wrong or cut short)"); }

/// Takes a number of at most `most_digits`, after any blanks and comments.
Index take_pnm_number(std::string_view& text, std::size_t most_digits = 9) {
  while (true) {
    text.remove_prefix(std::min(text.find_first_not_of(" \t\r\n\v\f"), text.size()));
    if (!text.starts_with('#')) break;
    text.remove_prefix(std::min(text.find_first_of("\r\n"), text.size()));
  }
  const std::string_view start = text.substr(0, most_digits);
  const std::string_view digits = start.substr(0, start.find_first_not_of("0123456789"));
  if (digits.empty()) fail_damaged_pnm();
  text.remove_prefix(digits.size());
  return parse_integer(digits).value();
}

}  // namespace

Image decode_pnm(ByteView encoded, const DecodeOptions& options) {
  const int variant = encoded[1] - '0';
  const bool bits = variant % 3 == 1;
  std::string_view rest = as_text(encoded).substr(2);
  const Index width = take_pnm_number(rest);
  const Index height = take_pnm_number(rest);
  const Index white = bits ? 1 : take_pnm_number(rest);
  const Index bands = variant % 3 == 0 ? 3 : 1;
  check_image_size(height, width);
  const Index count = height * width * bands;
  const Index row_bytes =
      variant == 4 ? divide_up(width, 8) : width * bands * (white > 255 ? 2 : 1);
  if (white < 1 || white > 65535 || std::ssize(rest) <= (variant <= 3 ? count : height * row_bytes))
    fail_damaged_pnm();

  std::vector<std::uint16_t> parsed(variant <= 3 ? count : 0);
  for (std::uint16_t& value : parsed)
    value = static_cast<std::uint16_t>(std::min(take_pnm_number(rest, bits ? 1 : 9), white));
  // A single blank ends the header.
  const ByteView bytes = as_byte_view(rest).subspan(variant <= 3 ? 0 : 1);
  const auto stored = [&](Index i) -> int {
    if (variant <= 3) return parsed[i];
    if (bits) return (bytes[i / width * row_bytes + i % width / 8] >> (7 - i % width % 8)) & 1;
    return white > 255 ? 256 * bytes[2 * i] + bytes[2 * i + 1] : bytes[i];
  };
  SampleReducer reducer({height, width, bands, false, {0, static_cast<double>(white)}}, options);
  // In a bitmap, 1 is black.
  reducer.put_all([&](Index pixel, Index band) {
    return bits ? 1 - stored(pixel) : stored(pixel * bands + band);
  });
  return reducer.finish();
}

}  // namespace residua
