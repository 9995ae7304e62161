#include "base/checksum.h"

#include <isa-l/crc.h>
#include <sha1.h>
#include <sha2.h>

#include <array>

#include "base/files.h"

namespace residua {
namespace {

template <class Context>
void hash_file(const std::filesystem::path& path, Context& context,
               void (*update)(Context*, const std::uint8_t*, std::size_t)) {
  const InputFile file(path);
  Bytes piece(std::size_t{1} << 20U);
  for (Index at = 0; at < file.size(); at += std::ssize(piece))
    update(&context, piece.data(), file.read_into(at, piece));
}

}  // namespace

std::uint32_t crc32c(std::string_view bytes, std::uint32_t so_far) {
  std::uint32_t state = ~so_far;
  while (!bytes.empty()) {
    const std::string_view piece = bytes.substr(0, std::size_t{1} << 30U);
    // ISA-L lacks the const, but only reads the bytes.
    state = crc32_iscsi(reinterpret_cast<unsigned char*>(const_cast<char*>(piece.data())),
                        static_cast<int>(piece.size()), state);
    bytes.remove_prefix(piece.size());
  }
  return ~state;
}

std::uint64_t fingerprint(std::string_view bytes) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const char byte : bytes) hash = (hash ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3U;
  return hash;
}

std::string sha256_of(const std::filesystem::path& file) {
  SHA2_CTX context;
  SHA256Init(&context);
  hash_file(file, context, SHA256Update);
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digest{};
  return SHA256End(&context, digest.data());
}

std::string sha1_of(const std::filesystem::path& file, std::string_view prefix) {
  SHA1_CTX context;
  SHA1Init(&context);
  SHA1Update(&context, as_byte_view(prefix).data(), prefix.size());
  hash_file(file, context, SHA1Update);
  std::array<char, SHA1_DIGEST_STRING_LENGTH> digest{};
  return SHA1End(&context, digest.data());
}

}  // namespace residua
