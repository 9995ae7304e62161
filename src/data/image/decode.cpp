#include "data/image/decode.h"

#include "base/error.h"

namespace residua {

Image decode_image(ByteView encoded) {
  const std::string_view start = as_text(encoded);
  if (start.starts_with("\xff\xd8\xff")) return decode_jpeg(encoded);
  if (start.starts_with("\x89PNG")) return decode_png(encoded);
  fail_data("{}", start.empty() ? "the file is empty" : "neither a JPEG nor a PNG image");
}

Image read_image(const std::filesystem::path& path) {
  constexpr Index max_file_bytes = Index{1} << 30;
  const Bytes encoded = read_file(path, max_file_bytes, ErrorKind::data);
  try {
    return decode_image(encoded);
  } catch (const Error& error) {
    fail_data("{}: {}. Replace the file, or save it again as JPEG or PNG.", path.string(),
              error.what());
  }
}

}  // namespace residua
