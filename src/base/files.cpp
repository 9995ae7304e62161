#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string last_error() { return std::generic_category().message(errno); }

class Descriptor {
 public:
  Descriptor(const fs::path& path, int flags) : id_(open(path.c_str(), flags | O_CLOEXEC, 0666)) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (id_ >= 0) close(id_);
  }

  [[nodiscard]] int id() const { return id_; }

  [[nodiscard]] bool write_all(const std::vector<std::string_view>& pieces) const {
    for (std::string_view piece : pieces) {
      while (id_ >= 0 && !piece.empty()) {
        const ssize_t written = write(id_, piece.data(), piece.size());
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) piece.remove_prefix(written);
      }
    }
    return id_ >= 0;
  }

 private:
  int id_;
};

[[noreturn]] void fail_writing(const fs::path& path, const std::string& cause) {
  fail("{}: cannot write: {}. Check the folder's permissions and free space.", path.string(),
       cause);
}

void write_in_place(const fs::path& path, const std::vector<std::string_view>& pieces) {
  const Descriptor file(path, O_WRONLY | O_CREAT | O_APPEND);
  if (!file.write_all(pieces)) fail_writing(path, last_error());
}

}  // namespace

std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

ByteView as_byte_view(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

Bytes read_file(const fs::path& path, Index max_bytes, ErrorKind kind) {
  const auto refusal = [&](const std::string& cause) {
    return Error(kind, fmt::format("{}: {}. Check the path.", path.string(), cause));
  };
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const Descriptor file(path, O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (file.id() < 0 || fstat(file.id(), &status) != 0) throw refusal(last_error());
  if (S_ISDIR(status.st_mode)) throw refusal("is a folder, not a file");
  if (!S_ISREG(status.st_mode)) throw refusal("is not a regular file");
  if (status.st_size > max_bytes) {
    throw refusal(fmt::format("holds {}, more than the limit of {}", format_bytes(status.st_size),
                              format_bytes(max_bytes)));
  }
  Bytes bytes(status.st_size);
  std::size_t filled = 0;
  while (filled < bytes.size()) {
    const ssize_t count = read(file.id(), bytes.data() + filled, bytes.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) throw refusal(last_error());
    if (count > 0) filled += count;
  }
  bytes.resize(filled);
  return bytes;
}

void write_file_atomically(const fs::path& path, const std::vector<std::string_view>& pieces) {
  std::error_code ignored;
  if (fs::is_other(path, ignored)) {
    write_in_place(path, pieces);
    return;
  }
  // Renaming over a link would replace the link rather than the file behind it.
  const fs::path target = fs::exists(path, ignored) ? fs::canonical(path) : path;
  const fs::path temporary =
      fmt::format("{}.{}-{}.partial", target.string(), host_name(), getpid());
  const Descriptor file(temporary, O_WRONLY | O_CREAT | O_TRUNC);
  if (!file.write_all(pieces) || fsync(file.id()) != 0 ||
      rename(temporary.c_str(), target.c_str()) != 0) {
    const std::string cause = last_error();
    fs::remove(temporary, ignored);
    fail_writing(path, cause);
  }
}

void append_to_file(const fs::path& path, std::string_view text) { write_in_place(path, {text}); }

void check_writable(const fs::path& path, std::string_view flag) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    fail_usage("{} {}: is a folder. Give a file name.", flag, path.string());
  }
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  if (access((fs::is_other(path, ignored) ? path : folder).c_str(), W_OK) != 0) {
    fail_usage("{} {}: cannot write there: {}. Create the folder, or choose another.", flag,
               path.string(), last_error());
  }
}

}  // namespace residua
