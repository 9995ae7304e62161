// The offsets in this file are those of PKWARE's APPNOTE.TXT, sections 4.3 and 4.5.3.
#include "data/formats/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <limits>

#include "base/binary.h"
#include "base/error.h"
#include "base/text.h"
#include "data/formats/shards.h"

namespace residua {
namespace {

constexpr std::uint16_t zip_stored = 0;
constexpr std::uint16_t zip_deflated = 8;
/// A 32-bit field with this value has its true one in the ZIP64 extension.
constexpr Index see_zip64 = 0xffffffff;

[[noreturn]] void fail_damaged_zip(const InputFile& archive) {
  fail_data(in_file(archive.name()), "is not a whole zip archive.",
            Remedy("Download it again, or join its parts with zip -s 0."));
}

/// Returns the bytes that the central directory takes up.
Range find_zip_directory(const InputFile& archive) {
  constexpr Index end_record_bytes = 22;
  constexpr Index locator_bytes = 20;
  constexpr Index longest_tail = locator_bytes + end_record_bytes + 0xffff;
  const Bytes bytes = archive.read(std::max<Index>(archive.size() - longest_tail, 0), longest_tail);
  const std::string_view tail = as_text(bytes);
  const std::size_t end = tail.rfind("PK\x05\x06");
  if (end == std::string_view::npos || number_at<std::uint16_t>(tail, end + 4) != 0)
    fail_damaged_zip(archive);
  Index length = number_at<std::uint32_t>(tail, end + 12);
  Index offset = number_at<std::uint32_t>(tail, end + 16);
  if (end >= locator_bytes && tail.substr(end - locator_bytes).starts_with("PK\x06\x07")) {
    const auto at = number_at<Index>(tail, end - locator_bytes + 8);
    const Bytes record = archive.read(std::clamp<Index>(at, 0, archive.size()), 56);
    if (!as_text(record).starts_with("PK\x06\x06")) fail_damaged_zip(archive);
    length = number_at<Index>(as_text(record), 40);
    offset = number_at<Index>(as_text(record), 48);
  }
  if (offset < 0 || length < 0 || length > archive.size() - offset) fail_damaged_zip(archive);
  return {offset, offset + length};
}

void apply_zip64(std::string_view extras, ZipMember& member) {
  while (extras.size() >= 4) {
    const std::string_view values = extras.substr(4, number_at<std::uint16_t>(extras, 2));
    std::size_t at = 0;
    for (Index* field : {&member.bytes, &member.packed_bytes, &member.offset}) {
      if (number_at<std::uint16_t>(extras) == 1 && *field == see_zip64)
        *field = number_at<Index>(values, 8 * at++);
    }
    extras.remove_prefix(4 + values.size());
  }
}

/// Returns fewer than `count` bytes if the stream is damaged.
Bytes inflated(ByteView packed, Index count) {
  constexpr std::size_t most_at_once = std::numeric_limits<uInt>::max();
  Bytes bytes(count);
  z_stream stream{};
  require(inflateInit2(&stream, -MAX_WBITS) == Z_OK, "zlib starts");
  stream.next_in = packed.data();
  stream.next_out = bytes.data();
  do {
    stream.avail_in = static_cast<uInt>(std::min(packed.size() - stream.total_in, most_at_once));
    stream.avail_out = static_cast<uInt>(std::min(bytes.size() - stream.total_out, most_at_once));
  } while (inflate(&stream, Z_NO_FLUSH) == Z_OK);
  bytes.resize(stream.total_out);
  inflateEnd(&stream);
  return bytes;
}

void check_extractable(const ZipMember& member, Index max_bytes) {
  // Photos hardly shrink and blank scans shrink a hundredfold, where deflate allows a thousandfold.
  constexpr Index max_expansion = 200;
  constexpr Index harmless_bytes = Index{64} << 20;
  if ((member.flags & 1U) != 0) fail_data("is encrypted.", Remedy("Unpack the archive first."));
  if (member.method != zip_stored && member.method != zip_deflated) {
    fail_data("is compressed by zip's method {}, and only deflate is supported.", member.method,
              Remedy("Unpack the archive first, as with 7z x."));
  }
  if (member.bytes > max_bytes) {
    fail_data("unpacks to {}, past the limit of {}.", format_bytes(member.bytes),
              format_bytes(max_bytes), Remedy("Divide it, or remove it."));
  }
  if (member.bytes > harmless_bytes && member.bytes / max_expansion > member.packed_bytes) {
    fail_data("unpacks to {}, past the limit of {} times its packed size.",
              format_bytes(member.bytes), max_expansion,
              Remedy("If you trust the archive, unpack it first."));
  }
}

}  // namespace

void walk_zip(const InputFile& archive,
              const std::function<void(std::string_view name, const ZipMember&)>& visit) {
  constexpr Index header_bytes = 46;
  const Range directory = find_zip_directory(archive);
  ReadAhead reader(archive);
  for (Index at = directory.begin; at < directory.end;) {
    std::string_view header = reader.view(at, header_bytes);
    const auto length_at = [&](int offset) -> Index {
      return number_at<std::uint16_t>(header, offset);
    };
    const Index name_bytes = length_at(28);
    const Index length = header_bytes + name_bytes + length_at(30) + length_at(32);
    header = reader.view(at, length);
    if (!header.starts_with("PK\x01\x02") || std::ssize(header) < length) fail_damaged_zip(archive);
    ZipMember member{number_at<std::uint32_t>(header, 42), number_at<std::uint32_t>(header, 20),
                     number_at<std::uint32_t>(header, 24), number_at<std::uint32_t>(header, 16),
                     number_at<std::uint16_t>(header, 10), number_at<std::uint16_t>(header, 8)};
    apply_zip64(header.substr(header_bytes + name_bytes, length_at(30)), member);
    if (std::min({member.offset, member.packed_bytes, member.bytes}) < 0 ||
        member.packed_bytes > archive.size() - member.offset)
      fail_damaged_zip(archive);
    const std::string_view name = header.substr(header_bytes, name_bytes);
    if (!name.ends_with('/') && !name.ends_with('\\')) visit(name, member);
    at += length;
  }
}

Bytes extract_zip_member(const InputFile& archive, const ZipMember& member, Index max_bytes) {
  constexpr Index header_bytes = 30;
  check_extractable(member, max_bytes);
  const Bytes header = archive.read(member.offset, header_bytes);
  const Index start = member.offset + header_bytes + number_at<std::uint16_t>(as_text(header), 26) +
                      number_at<std::uint16_t>(as_text(header), 28);
  Bytes bytes = archive.read(start, std::min(member.packed_bytes, 2 * member.bytes + 1024));
  if (member.method == zip_deflated) bytes = inflated(bytes, member.bytes);
  if (std::ssize(bytes) != member.bytes || crc32_z(0, bytes.data(), bytes.size()) != member.crc)
    fail_data("is damaged in its zip archive.", Remedy("Copy or download the archive again."));
  return bytes;
}

}  // namespace residua
