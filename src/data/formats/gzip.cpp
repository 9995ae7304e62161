#include "data/formats/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/error.h"

namespace residua {
namespace {

constexpr Index piece_bytes = Index{1} << 22;

bool is_gzip(ByteView bytes) { return as_text(bytes).starts_with("\x1f\x8b"); }

}  // namespace

struct MaybeGzipReader::Inflater : z_stream {
  Inflater() : z_stream{} {
    constexpr int gzip_window = MAX_WBITS + 16;
    require(inflateInit2(this, gzip_window) == Z_OK, "zlib starts");
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(this); }
};

MaybeGzipReader::MaybeGzipReader(ByteView stored, std::string origin)
    : rest_(stored), origin_(std::move(origin)) {
  if (is_gzip(stored)) stream_ = std::make_shared<Inflater>();
}

Bytes MaybeGzipReader::read(Index count) {
  Bytes bytes;
  if (!stream_) {
    bytes.assign(rest_.begin(), rest_.begin() + std::min<Index>(count, std::ssize(rest_)));
    rest_ = rest_.subspan(bytes.size());
    return bytes;
  }
  while (std::ssize(bytes) < count && !ended_) {
    const Index filled = std::ssize(bytes);
    const Index piece = std::min(count - filled, piece_bytes);
    bytes.resize(filled + piece);
    bytes.resize(filled + inflate_into(&bytes[filled], piece));
  }
  return bytes;
}

Index MaybeGzipReader::inflate_into(std::uint8_t* into, Index count) {
  z_stream& stream = *stream_;
  stream.next_in = rest_.data();
  stream.avail_in = static_cast<uInt>(std::min<Index>(std::ssize(rest_), piece_bytes));
  stream.next_out = into;
  stream.avail_out = static_cast<uInt>(count);
  const int status = inflate(&stream, Z_NO_FLUSH);
  rest_ = rest_.subspan(stream.next_in - rest_.data());
  if (status == Z_STREAM_END) {
    // Parallel compressors write several members, one after another.
    ended_ = !is_gzip(rest_) || inflateReset(&stream) != Z_OK;
  } else if (status != Z_OK) {
    fail_data(in_file(origin_), "damaged gzip data ({}).",
              stream.msg != nullptr ? stream.msg : "cut short",
              Remedy("Copy or download the file again."));
  }
  return count - stream.avail_out;
}

}  // namespace residua
