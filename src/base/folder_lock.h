// Keeps two jobs out of one folder, even where flock succeeds for everyone, as it may on Lustre,
// GPFS and NFS.
//
// The owner creates `.owner-N` with O_EXCL, which those file systems do make atomic, and rewrites
// it every second. A file is stale if its process on this host has ended, or if it has stood still
// for 20 seconds. A newcomer then creates N + 1, so of several only one wins, and deletes N. A job
// that was merely suspended finds its file gone, and must write no more.
#pragma once

#include <memory>

#include "base/error.h"
#include "base/files.h"
#include "base/ticker.h"

namespace residua {

class FolderLock {
 public:
  /// Throws a usage error about `subject` if a live job holds the folder.
  FolderLock(const std::filesystem::path& folder, Subject subject);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

  /// Fails if another job has taken the folder over. Call it before each write.
  void check_held() const;

 private:
  [[noreturn]] void refuse(const std::string& host = "") const;
  void take_flock(const std::filesystem::path& folder);
  /// Returns once the file's owner is known to be gone, and refuses if it is alive.
  void wait_until_stale(const std::filesystem::path& owner_file) const;
  [[nodiscard]] bool held() const;

  Subject subject_;
  /// Release 0.1.0 knows only this lock, and where it works it answers at once.
  Descriptor flock_;
  std::filesystem::path path_;
  std::shared_ptr<Descriptor> file_;
  std::optional<Ticker> heartbeat_;
};

}  // namespace residua
