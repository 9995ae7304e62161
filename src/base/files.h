#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/index.h"
#include "residua/error.h"

namespace residua {

using Bytes = std::vector<std::uint8_t>;
using ByteView = std::span<const std::uint8_t>;

[[nodiscard]] std::string_view as_text(ByteView bytes);
[[nodiscard]] ByteView as_byte_view(std::string_view text);

/// Returns the text for the current errno.
[[nodiscard]] std::string last_system_error();

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int id = -1) : id_(id) {}
  Descriptor(Descriptor&& other) noexcept;
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  [[nodiscard]] int id() const { return id_; }
  [[nodiscard]] bool write_all(std::string_view bytes) const;

 private:
  int id_;
};

/// A regular file, read at any offset from any thread. It is never mapped, so one that shrinks
/// gives short reads rather than a signal.
class InputFile {
 public:
  /// Failures are thrown as `kind`, since only the caller knows whose fault they are.
  explicit InputFile(const std::filesystem::path& path, ErrorKind kind = ErrorKind::data);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Returns the size that the file had when it was opened.
  [[nodiscard]] Index size() const { return size_; }
  /// Returns the number of bytes read, which falls short only at the file's end.
  Index read_into(Index offset, std::span<std::uint8_t> into) const;  // NOLINT(*-nodiscard)
  [[nodiscard]] Bytes read(Index offset, Index count) const;

 private:
  [[noreturn]] void refuse(const std::string& cause) const;

  std::string name_;
  ErrorKind kind_;
  Descriptor file_;
  Index size_ = 0;
};

/// Reads a regular file, refusing one longer than `max_bytes` before it takes memory.
[[nodiscard]] Bytes read_file(const std::filesystem::path& path, Index max_bytes, ErrorKind kind);

/// Returns a part for a file's name that no other call gives, in any process on any host.
[[nodiscard]] std::string unique_name();

inline constexpr const char* standard_output_path = "/dev/fd/1";

/// Follows the symbolic links that a path ends in, even to a file that does not exist. It stops at
/// a name for a descriptor.
[[nodiscard]] std::filesystem::path follow_links(std::filesystem::path path);
/// Returns the descriptor of this process that `path` stands for, as /dev/stdout and /dev/fd/3 do.
/// The file to which standard output or standard error is redirected stands for that descriptor.
[[nodiscard]] std::optional<int> descriptor_named(const std::filesystem::path& path);

/// Replaces a file piece by piece, and keeps its mode and group. A reader sees the old file or the
/// new, never a part; without commit() the old one stays. A descriptor, device or pipe, which
/// cannot be replaced, is written in place.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void append(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor file_;
};

/// Copies a user's file that is about to be replaced, adding ".orig" to its name until the name is
/// free. Returns the copy's path.
[[nodiscard]] std::filesystem::path keep_original(const std::filesystem::path& path);

void write_file_atomically(const std::filesystem::path& path,
                           const std::vector<std::string_view>& pieces);

void append_to_file(const std::filesystem::path& path, std::string_view text);

/// Fails now if writing `path`, which `option` named, would fail after the work is done.
void check_writable(const std::filesystem::path& path, std::string_view option);

/// Makes the folder and those above it, and returns false if it was there already. An error names
/// the `option` that chose the folder, if one did.
bool create_folder(const std::filesystem::path& folder, std::string_view option = "",
                   std::string_view remedy = "Check its permissions, or choose another.");

}  // namespace residua
