#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_writing(const fs::path& path) {
  const std::string cause = last_system_error();
  fail(in_file(path), "cannot write: {}.", cause,
       Remedy("Check the folder's permissions and free space."));
}

Descriptor open_file(const fs::path& path, int flags) {
  return Descriptor(open(path.c_str(), flags | O_CLOEXEC, 0666));
}

/// Opens a file that has no name yet, so that even SIGKILL cannot leave it behind. The descriptor
/// is invalid if the file system lacks O_TMPFILE.
Descriptor open_nameless(const fs::path& beside) {
  if (access("/proc/self/fd", F_OK) != 0) return Descriptor();
  return open_file(beside.has_parent_path() ? beside.parent_path() : ".", O_WRONLY | O_TMPFILE);
}

bool is_in_descriptor_folder(const fs::path& path) {
  std::error_code ignored;
  return fs::equivalent(path.parent_path(), "/proc/self/fd", ignored);
}

/// Tells whether the shell opened this descriptor for writing. Our own all close on exec.
bool was_inherited_for_writing(int descriptor) {
  return fcntl(descriptor, F_GETFD) == 0 && (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

}  // namespace

std::string_view as_text(ByteView bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

ByteView as_byte_view(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

std::string last_system_error() { return std::generic_category().message(errno); }

Descriptor::Descriptor(Descriptor&& other) noexcept : id_(std::exchange(other.id_, -1)) {}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(id_, other.id_);
  return *this;
}

Descriptor::~Descriptor() {
  if (id_ >= 0) close(id_);
}

bool Descriptor::write_all(std::string_view bytes) const {
  while (id_ >= 0 && !bytes.empty()) {
    const ssize_t written = write(id_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    if (written > 0) bytes.remove_prefix(written);
  }
  return id_ >= 0;
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const fs::path& path, ErrorKind kind)
    : name_(path.string()), kind_(kind), file_(open_file(path, O_RDONLY | O_NONBLOCK)) {
  struct stat status{};
  if (file_.id() < 0 && (errno == EMFILE || errno == ENFILE)) {
    fail(in_file(name_), "too many files are open.",
         Remedy("Raise ulimit -n, or lower --threads."));
  }
  if (file_.id() < 0 || fstat(file_.id(), &status) != 0) refuse(last_system_error());
  if (S_ISDIR(status.st_mode)) refuse("is a folder, not a file");
  if (!S_ISREG(status.st_mode)) refuse("is not a regular file");
  size_ = status.st_size;
}

Index InputFile::read_into(Index offset, std::span<std::uint8_t> into) const {
  Index filled = 0;
  while (filled < std::ssize(into)) {
    const ssize_t count =
        pread(file_.id(), into.data() + filled, into.size() - filled, offset + filled);
    if (count == 0) break;
    if (count < 0 && errno != EINTR) refuse(last_system_error());
    if (count > 0) filled += count;
  }
  return filled;
}

Bytes InputFile::read(Index offset, Index count) const {
  Bytes bytes;
  try {
    bytes.resize(std::max<Index>(std::min(count, size_ - offset), 0));
  } catch (const std::bad_alloc&) {
    fail(in_file(name_), "there is no memory to read its {}.", format_bytes(size_),
         Remedy("Check the path, or ask for more memory."));
  }
  bytes.resize(read_into(offset, bytes));
  return bytes;
}

void InputFile::refuse(const std::string& cause) const {
  Thrower{kind_}(in_file(name_), "{}.", cause, Remedy("Check the path."));
}

Bytes read_file(const fs::path& path, Index max_bytes, ErrorKind kind) {
  const InputFile file(path, kind);
  if (file.size() > max_bytes) {
    Thrower{kind}(in_file(file.name()), "holds {}, more than the limit of {}.",
                  format_bytes(file.size()), format_bytes(max_bytes), Remedy("Check the path."));
  }
  return file.read(0, file.size());
}

// Containers may share a host name and process IDs, so the name is random.
std::string unique_name() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

fs::path follow_links(fs::path path) {
  constexpr int max_links = 40;
  for (int links = 0; links < max_links && !is_in_descriptor_folder(path); ++links) {
    std::error_code not_a_link;
    const fs::path target = fs::read_symlink(path, not_a_link);
    if (not_a_link) break;
    path = path.parent_path() / target;
  }
  return path;
}

std::optional<int> descriptor_named(const fs::path& path) {
  if (const fs::path end = follow_links(path); is_in_descriptor_folder(end))
    return static_cast<int>(parse_integer(end.filename().string()).value_or(-1));
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (std::error_code ignored;
        fs::is_regular_file(path, ignored) &&
        fs::equivalent(path, fmt::format("/proc/self/fd/{}", descriptor), ignored))
      return descriptor;
  }
  return std::nullopt;
}

AtomicFile::AtomicFile(fs::path path) : path_(std::move(path)) {
  std::error_code ignored;
  if (const auto descriptor = descriptor_named(path_)) {
    // Opening the name anew would lose the offset, and with it what `>>` was meant to keep.
    file_ = Descriptor(fcntl(*descriptor, F_DUPFD_CLOEXEC, 0));
  } else if (fs::is_other(path_, ignored)) {
    file_ = open_file(path_, O_WRONLY);
  } else {
    // Renaming over a link would replace the link rather than the file behind it.
    target_ = follow_links(path_);
    temporary_ = fmt::format("{}.{}.partial", target_.string(), unique_name());
    file_ = open_nameless(target_);
    if (file_.id() < 0) file_ = open_file(temporary_, O_WRONLY | O_CREAT | O_TRUNC);
    // Not every file system or user may set these, and the contents matter more.
    if (struct stat old{}; stat(target_.c_str(), &old) == 0) {
      std::ignore = fchown(file_.id(), -1, old.st_gid);
      fchmod(file_.id(), old.st_mode & ACCESSPERMS);
    }
  }
  if (file_.id() < 0) fail_writing(path_);
}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::append(std::string_view bytes) {
  if (!file_.write_all(bytes)) fail_writing(path_);
}

void AtomicFile::commit() {
  if (temporary_.empty()) return;
  struct stat status{};
  if (fsync(file_.id()) != 0 || fstat(file_.id(), &status) != 0) fail_writing(path_);
  if (status.st_nlink == 0) {
    unlink(temporary_.c_str());
    if (linkat(AT_FDCWD, fmt::format("/proc/self/fd/{}", file_.id()).c_str(), AT_FDCWD,
               temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      fail_writing(path_);
    }
  }
  if (rename(temporary_.c_str(), target_.c_str()) != 0) fail_writing(path_);
  temporary_.clear();
}

fs::path keep_original(const fs::path& path) {
  const Bytes text = read_file(path, Index{64} << 30, ErrorKind::usage);
  fs::path copy = path;
  for (std::error_code ignored; fs::exists(copy, ignored);) copy += ".orig";
  write_file_atomically(copy, {as_text(text)});
  return copy;
}

void write_file_atomically(const fs::path& path, const std::vector<std::string_view>& pieces) {
  AtomicFile file(path);
  for (const std::string_view piece : pieces) file.append(piece);
  file.commit();
}

void append_to_file(const fs::path& path, std::string_view text) {
  const Descriptor file = open_file(path, O_WRONLY | O_CREAT | O_APPEND);
  if (!file.write_all(text)) fail_writing(path);
}

void check_writable(const fs::path& path, std::string_view option) {
  std::error_code ignored;
  const Subject subject = for_option(option, path == standard_output_path ? "-" : path.string());
  if (const auto descriptor = descriptor_named(path)) {
    if (was_inherited_for_writing(*descriptor)) return;
    fail_usage(subject, "is not open for writing.", Remedy("Give a file name."));
  }
  if (fs::is_directory(path, ignored))
    fail_usage(subject, "is a folder.", Remedy("Give a file name."));
  const fs::path folder = fs::absolute(follow_links(path)).parent_path();
  if (access((fs::is_other(path, ignored) ? path : folder).c_str(), W_OK) != 0) {
    fail_usage(subject, "cannot write there: {}.", last_system_error(),
               Remedy("Create the folder, or choose another."));
  }
}

bool create_folder(const fs::path& folder, std::string_view option, std::string_view remedy) {
  std::error_code error;
  const bool created = fs::create_directories(folder, error);
  if (!error) return created;
  fail_usage(option.empty() ? in_file(folder) : for_option(option, folder.string()),
             "cannot create the folder: {}.", error.message(), Remedy("{}", remedy));
}

}  // namespace residua
