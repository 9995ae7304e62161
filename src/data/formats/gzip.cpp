#include "data/formats/gzip.h"

#define ZLIB_CONST
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "base/cache.h"
#include "base/checksum.h"
#include "base/error.h"
#include "data/formats/tfrecord.h"
#include "data/formats/unpacked_copies.h"

namespace residua {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

constexpr Index piece_bytes = Index{1} << 22;

bool has_gzip_magic(ByteView bytes) { return as_text(bytes).starts_with("\x1f\x8b"); }

/// Tells whether a file is gzipped. Any other known compression is a data error.
bool is_gzipped(const fs::path& file) {
  const Bytes start = InputFile(file).read(0, tfrecord::header_bytes);
  // A TFRecord file starts with a length, whose bytes may happen to match any signature.
  if (tfrecord::length_in(as_text(start))) return false;
  for (const auto& [signature, tool] : {std::pair{"\xfd\x37zXZ"sv, "xz"},
                                        {"\x28\xb5\x2f\xfd"sv, "zstd"},
                                        {"BZh9"sv, "bzip2"},
                                        {"PK\x03\x04"sv, "zip"}}) {
    if (as_text(start).starts_with(signature)) {
      fail_data(in_file(file), "is compressed with {}, and only gzip is supported.", tool,
                Remedy("Unpack it first."));
    }
  }
  return as_text(start).starts_with("\x1f\x8b\x08");
}

std::unique_ptr<gzFile_s, decltype(&gzclose)> open_gzip(const fs::path& file) {
  gzFile opened = gzopen(file.c_str(), "rbe");
  if (opened == nullptr)
    fail_data(in_file(file), "{}.", last_system_error(), Remedy("Check the path."));
  return {opened, gzclose};
}

void unpack_into(const fs::path& file, const fs::path& copy) {
  const auto packed = open_gzip(file);
  AtomicFile plain(copy);
  std::string piece(std::size_t{1} << 18U, '\0');
  int status = Z_OK;
  for (int count = 1; count > 0 && status == Z_OK;) {
    count = std::max(gzread(packed.get(), piece.data(), static_cast<unsigned>(piece.size())), 0);
    gzerror(packed.get(), &status);  // Ask now, because the next read may clear the error.
    plain.append({piece.data(), static_cast<std::size_t>(count)});
  }
  if (status != Z_OK) plain.append("?");
  plain.commit();
}

struct TemporaryFolder {
  TemporaryFolder() {
    if (mkdtemp(path.data()) == nullptr) {
      fail("cannot unpack data into the cache or into {}: {}.", path, last_system_error(),
           Remedy("Set RESIDUA_CACHE to a folder with room."));
    }
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path, ignored);
  }

  std::string path = (fs::temp_directory_path() / "residua-XXXXXX").string();
};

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
  if (has_gzip_magic(stored)) stream_ = std::make_shared<Inflater>();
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
    ended_ = !has_gzip_magic(rest_) || inflateReset(&stream) != Z_OK;
  } else if (status != Z_OK) {
    fail_data(in_file(origin_), "damaged gzip data ({}).",
              stream.msg != nullptr ? stream.msg : "cut short",
              Remedy("Copy or download the file again."));
  }
  return count - stream.avail_out;
}

std::string first_bytes(const fs::path& file, Index count) {
  if (!is_gzipped(file)) return std::string(as_text(InputFile(file).read(0, count)));
  std::string start(count, '\0');
  start.resize(
      std::max(gzread(open_gzip(file).get(), start.data(), static_cast<unsigned>(count)), 0));
  return start;
}

fs::path unpacked(const fs::path& file) {
  if (!is_gzipped(file)) return file;
  const std::string key = fs::absolute(file).lexically_normal().string();
  if (const auto copy = cache_file(unpacked_topic, key)) {
    std::error_code ignored;
    fs::create_directories(copy->parent_path(), ignored);
    if (access(copy->parent_path().c_str(), W_OK) == 0) {
      register_unpacked_copy(*copy, key);
      static std::once_flag trimmed;
      std::call_once(trimmed, trim_unpacked_copies);
      unpack_into(file, *copy);
      return *copy;
    }
  }
  static const TemporaryFolder temporary;
  const fs::path copy = fs::path(temporary.path) / std::to_string(fingerprint(key));
  unpack_into(file, copy);
  return copy;
}

}  // namespace residua
