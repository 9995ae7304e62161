#include "base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <thread>

#include "base/machine.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view owner_prefix = ".owner-";
constexpr double stale_seconds = 20;
/// A job that was just killed may take this long to let go.
constexpr double release_seconds = 1;

void pause_briefly() { std::this_thread::sleep_for(std::chrono::milliseconds(50)); }

std::map<Index, fs::path> owner_files(const fs::path& folder) {
  std::map<Index, fs::path> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(owner_prefix)) continue;
    if (const auto number = parse_integer(name.substr(owner_prefix.size())))
      files[*number] = entry.path();
  }
  return files;
}

/// Returns a text that is equal for two processes only if a process ID means the same to both.
std::string process_id_space() {
  std::error_code ignored;
  return fmt::format("{} {} {}", host_name(),
                     read_field("/proc/sys/kernel/random/boot_id", "").value_or(""),
                     fs::read_symlink("/proc/self/ns/pid", ignored).string());
}

/// A zombie has ended too, though its parent has yet to ask.
bool has_ended(Index process) {
  return (kill(static_cast<pid_t>(process), 0) != 0 && errno == ESRCH) ||
         read_field(fmt::format("/proc/{}/status", process), "State:")
             .value_or("")
             .ends_with("(zombie)");
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder, Subject subject) : subject_(std::move(subject)) {
  take_flock(folder);
  const std::map<Index, fs::path> stale = owner_files(folder);
  for (const auto& entry : stale) wait_until_stale(entry.second);
  path_ = folder / fmt::format("{}{}", owner_prefix, stale.empty() ? 1 : stale.rbegin()->first + 1);
  file_ = std::make_shared<Descriptor>(
      open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file_->id() < 0 && errno == EEXIST) refuse();
  if (file_->id() < 0) fail(in_file(path_), "cannot write: {}.", last_system_error());
  // Another job may have come while this one waited, and have chosen another number.
  for (const auto& [number, file] : owner_files(folder)) {
    if (file == path_ || stale.contains(number)) continue;
    unlink(path_.c_str());
    refuse();
  }
  for (const auto& entry : stale) unlink(entry.second.c_str());

  const auto beat = [file = file_, owner = fmt::format("{}\n{}\n", process_id_space(), getpid()),
                     count = Index{0}]() mutable {
    const std::string text = fmt::format("{}{}\n", owner, ++count);
    // A missed beat only matters if another job is waiting, and check_held() then finds out.
    std::ignore = pwrite(file->id(), text.data(), text.size(), 0);
    // Without this, NFS would show other hosts nothing until the file is closed.
    sync_file_range(file->id(), 0, 0, SYNC_FILE_RANGE_WRITE);
  };
  heartbeat_.emplace(1, beat, [] {});
}

FolderLock::~FolderLock() {
  heartbeat_.reset();
  if (held()) unlink(path_.c_str());
}

void FolderLock::check_held() const {
  if (held()) return;
  fail(subject_,
       "the folder has gone, or another job has taken it over, so nothing more was saved.",
       Remedy("Give each job a folder of its own."));
}

bool FolderLock::held() const {
  // Opening, unlike stat, makes NFS ask its server.
  const Descriptor named(open(path_.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat ours{};
  struct stat found{};
  return fstat(file_->id(), &ours) == 0 && fstat(named.id(), &found) == 0 &&
         ours.st_ino == found.st_ino;
}

void FolderLock::refuse(const std::string& host) const {
  fail_usage(subject_, "another job is training there now{}.", host.empty() ? "" : ", on " + host,
             Remedy("Wait for it, or choose another folder."));
}

// Where the file system has no locks, flock gives an error such as ENOLCK, and that is ignored.
void FolderLock::take_flock(const fs::path& folder) {
  flock_ = Descriptor(open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  for (const Stopwatch clock; flock(flock_.id(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       pause_briefly()) {
    if (clock.seconds() > release_seconds) refuse();
  }
}

void FolderLock::wait_until_stale(const fs::path& owner_file) const {
  // The hosts' clocks may differ, so the file's age is taken from the file system's own.
  struct stat now{};
  futimens(flock_.id(), nullptr);
  fstat(flock_.id(), &now);
  std::optional<std::string> first;
  for (const Stopwatch clock; clock.seconds() < stale_seconds; pause_briefly()) {
    struct stat status{};
    if (stat(owner_file.c_str(), &status) != 0 && errno == ENOENT) return;
    // Another user's file may be unreadable, and its time then shows the heartbeat.
    std::string text = fmt::format(" {}", status.st_mtime);
    std::ignore =
        data_error_from([&] { text = as_text(read_file(owner_file, 1024, ErrorKind::data)); });
    const std::vector<std::string_view> lines = split(text, '\n');
    if (lines.size() > 1 && lines[0] == process_id_space() &&
        has_ended(parse_integer(lines[1]).value_or(0)))
      return;
    if (!first) first = text;
    if (text == *first) {
      if (status.st_mtime > 0 &&
          static_cast<double>(now.st_mtime - status.st_mtime) + clock.seconds() > stale_seconds)
        return;
    } else if (clock.seconds() > release_seconds) {
      refuse(text.substr(0, text.find(' ')));
    }
  }
}

}  // namespace residua
