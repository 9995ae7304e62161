#include "data/image/decode.h"

#include "base/error.h"
#include "data/image/npy.h"

namespace residua {
namespace {

using namespace std::string_view_literals;

bool has_at(std::string_view bytes, std::size_t offset, std::string_view signature) {
  return offset <= bytes.size() && bytes.substr(offset).starts_with(signature);
}

[[noreturn]] void refuse(ByteView encoded) {
  if (encoded.empty()) fail_data("the file is empty");
  if (as_text(encoded).starts_with("version https://git-lfs"))
    fail_data("a Git LFS pointer, not the image");
  const auto name = unsupported_encoding_of(encoded);
  if (name == "DICOM") fail_data("DICOM is not supported.", Remedy("{}", dicom_conversion));
  if (name) fail_data("{} is not supported", *name);
  fail_data("not a JPEG, PNG, WebP, BMP, TIFF, GIF, PNM or NumPy image");
}

}  // namespace

std::optional<std::string_view> unsupported_encoding_of(ByteView encoded) {
  struct Signature {
    std::size_t offset;
    std::string_view bytes;
    const char* name;
  };
  constexpr std::array<Signature, 9> known{{{4, "ftypavi", "AVIF"},
                                            {4, "ftyphei", "HEIC"},
                                            {4, "ftypmif", "HEIF"},
                                            {4, "jP  ", "JPEG 2000"},
                                            {0, "\xff\x4f\xff\x51", "JPEG 2000"},
                                            {4, "JXL ", "JPEG XL"},
                                            {0, "\xff\x0a", "JPEG XL"},
                                            {128, "DICM", "DICOM"},
                                            {0, "SIMPLE  =", "FITS"}}};
  for (const Signature& signature : known) {
    if (has_at(as_text(encoded), signature.offset, signature.bytes)) return signature.name;
  }
  return std::nullopt;
}

Encoding encoding_of(ByteView encoded) {
  const std::string_view bytes = as_text(encoded);
  if (bytes.starts_with("\xff\xd8\xff")) return Encoding::jpeg;
  if (bytes.starts_with("\x89PNG")) return Encoding::png;
  if (bytes.starts_with("RIFF") && has_at(bytes, 8, "WEBP")) return Encoding::webp;
  if (bytes.starts_with("BM")) return Encoding::bmp;
  for (const std::string_view signature : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.starts_with(signature)) return Encoding::tiff;
  }
  if (bytes.starts_with("GIF8")) return Encoding::gif;
  if (bytes.size() > 2 && bytes[0] == 'P' && bytes[1] >= '1' && bytes[1] <= '6' &&
      (std::isspace(encoded[2]) != 0 || bytes[2] == '#'))
    return Encoding::pnm;
  return bytes.starts_with(npy_signature) ? Encoding::npy : Encoding::other;
}

Image decode_image(ByteView encoded, const DecodeOptions& options) {
  switch (encoding_of(encoded)) {
    case Encoding::jpeg:
      return decode_jpeg(encoded, options);
    case Encoding::png:
      return decode_png(encoded, options);
    case Encoding::webp:
      return decode_webp(encoded, options);
    case Encoding::bmp:
      return decode_bmp(encoded, options);
    case Encoding::tiff:
      return decode_tiff(encoded, options);
    case Encoding::gif:
      return decode_gif(encoded, options);
    case Encoding::pnm:
      return decode_pnm(encoded, options);
    case Encoding::npy:
      return decode_npy(encoded, options);
    case Encoding::other:
      break;
  }
  refuse(encoded);
}

}  // namespace residua
