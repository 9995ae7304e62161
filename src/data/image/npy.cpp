#include "data/image/npy.h"

#include <fmt/ranges.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "base/binary.h"
#include "base/error.h"
#include "base/text.h"
#include "graph/elements.h"

namespace residua {
namespace {

[[noreturn]] void fail_damaged_npy() {
  fail_data("the NumPy array is damaged or cut short.", Remedy("Save it again with numpy.save."));
}

/// Returns the dictionary's text from the value of `key` on.
std::string_view npy_value(std::string_view dictionary, const char* key) {
  const std::size_t at = dictionary.find(fmt::format("'{}':", key));
  if (at == std::string_view::npos) fail_damaged_npy();
  return trim(dictionary.substr(dictionary.find(':', at) + 1));
}

/// Reads a description that begins with a quoted type, such as '<f4'.
NpyHeader header_for_description(std::string_view description) {
  const std::vector<std::string_view> pieces = split(description, '\'');
  if (pieces.size() > 1 && pieces[0].empty()) {
    if (const auto header = npy_element_type(pieces[1])) return *header;
  }
  fail_data("the NumPy array holds objects, records, big-endian or complex numbers.",
            Remedy("Convert it with astype, such as to uint8, float32 or str, and save it again."));
}

IntensityRange range_of(const NpyHeader& header) {
  if (header.kind == 'f' || header.kind == 'b') return {0, 1};
  const double count = std::ldexp(1.0, static_cast<int>(8 * header.element_bytes));
  if (header.kind == 'i') return {-count / 2, count / 2 - 1};
  return {0, count - 1};
}

template <class Signed>
double load_integer(bool is_signed, const std::uint8_t* data, Index i) {
  return is_signed ? static_cast<double>(load_as<Signed>(data, i))
                   : static_cast<double>(load_as<std::make_unsigned_t<Signed>>(data, i));
}

}  // namespace

Index NpyHeader::elements() const {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies());
}

double NpyHeader::number(const std::uint8_t* data, Index i) const {
  const bool is_signed = kind == 'i';
  if (element_bytes == 1) return load_integer<std::int8_t>(is_signed, data, i);
  if (kind == 'f') {
    if (element_bytes == 2) return load_element(DType::f16, data, i);
    return load_element(element_bytes == 4 ? DType::f32 : DType::f64, data, i);
  }
  if (element_bytes == 2) return load_integer<std::int16_t>(is_signed, data, i);
  return element_bytes == 4 ? load_integer<std::int32_t>(is_signed, data, i)
                            : load_integer<std::int64_t>(is_signed, data, i);
}

std::string NpyHeader::encoded(std::size_t least_bytes) const {
  // The signature, the version, the length and the last newline take this many bytes.
  constexpr std::size_t frame = npy_signature.size() + 5;
  const std::string dictionary =
      fmt::format("{:<{}}\n",
                  fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({},), }}",
                              kind, element_bytes, fmt::join(shape, ", ")),
                  std::max(least_bytes, frame) - frame);
  return std::string(npy_signature) + bytes_of(std::uint16_t{1}) +
         bytes_of(static_cast<std::uint16_t>(dictionary.size())) + dictionary;
}

std::optional<NpyHeader> npy_element_type(std::string_view type) {
  if (type.size() < 3 || type[0] == '>') return std::nullopt;
  NpyHeader header{.kind = type[1]};
  const Index size = parse_integer(type.substr(2)).value_or(0);
  const bool number = std::string_view("biuf").find(header.kind) != std::string_view::npos &&
                      std::has_single_bit(static_cast<std::uint64_t>(size)) && size <= 8 &&
                      (header.kind != 'f' || size > 1);
  if (!number && (!header.holds_text() || size < 1 || size > 4096)) return std::nullopt;
  header.element_bytes = header.kind == 'U' ? 4 * size : size;
  return header;
}

NpyHeader parse_npy_header(std::string_view start, Index file_bytes) {
  if (!start.starts_with(npy_signature)) fail_damaged_npy();
  const bool first_version = number_at<std::uint8_t>(start, 6) == 1;
  const Index begin = first_version ? 10 : 12;
  const Index length =
      first_version ? number_at<std::uint16_t>(start, 8) : number_at<std::uint32_t>(start, 8);
  if (begin + length > std::min(std::ssize(start), max_npy_header_bytes)) fail_damaged_npy();
  const std::string_view dictionary = start.substr(begin, length);
  NpyHeader header = header_for_description(npy_value(dictionary, "descr"));
  header.data_offset = begin + length;
  const std::string_view shape = npy_value(dictionary, "shape");
  if (!shape.starts_with('(')) fail_damaged_npy();
  Index bytes = header.element_bytes;
  for (const std::string_view word : split(shape.substr(1, shape.find(')') - 1), ',')) {
    if (trim(word).empty()) continue;
    // Python 2 wrote long integers with an L.
    const Index size = parse_integer(word.substr(0, word.find('L'))).value_or(-1);
    if (size == 0) fail_data("the NumPy array is empty.", Remedy("Check where it came from."));
    if (size < 0 || __builtin_mul_overflow(bytes, size, &bytes)) fail_damaged_npy();
    header.shape.push_back(size);
  }
  if (bytes > file_bytes - header.data_offset) fail_damaged_npy();
  const auto long_axes = std::ranges::count_if(header.shape, [](Index size) { return size > 1; });
  if (npy_value(dictionary, "fortran_order").starts_with("True") && long_axes > 1) {
    fail_data("the NumPy array is in Fortran's order.",
              Remedy("Save numpy.ascontiguousarray of it."));
  }
  return header;
}

Image decode_npy(ByteView encoded, const DecodeOptions& options) {
  const NpyHeader header = parse_npy_header(as_text(encoded), std::ssize(encoded));
  std::vector<Index> shape = header.shape.size() == 2
                                 ? std::vector<Index>{header.shape[0], header.shape[1], 1}
                                 : header.shape;
  if (shape.size() != 3 || header.holds_text()) {
    fail_data("a NumPy array of shape ({}) is not an image.",
              fmt::to_string(fmt::join(header.shape, ", ")),
              Remedy("Reshape it to height, width and, for colour, channels."));
  }
  const bool planar = has_bands_first({shape[0], shape[1], shape[2]});
  if (planar) std::ranges::rotate(shape, shape.begin() + 1);
  SampleReducer reducer({shape[0], shape[1], shape[2], false, range_of(header), header.kind == 'f'},
                        options);
  const std::uint8_t* data = &encoded[header.data_offset];
  const Index pixel_stride = planar ? 1 : shape[2];
  const Index band_stride = planar ? shape[0] * shape[1] : 1;
  reducer.put_all([&](Index pixel, Index band) {
    return header.number(data, pixel * pixel_stride + band * band_stride);
  });
  return reducer.finish();
}

}  // namespace residua
