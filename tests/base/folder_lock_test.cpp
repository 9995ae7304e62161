#include "base/folder_lock.h"

#include <atomic>
#include <chrono>

#include "support/helpers.h"

namespace residua::testing {
namespace {

// A job on another host whose flock excludes nobody leaves nothing but its owner file to go by.
TEST(FolderLock, RefusesAJobWhoseHeartbeatGoesOn) {
  const ScratchFolder scratch;
  std::atomic<int> beats = 0;
  const auto beat = [&] {
    write_file_atomically(scratch.path() / ".owner-1",
                          {fmt::format("node7 boot pid\n1\n{}\n", ++beats)});
  };
  beat();
  const Ticker other(0.05, beat, [] {});
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { const FolderLock lock(scratch.path(), {}); }),
              HasSubstr("another job is training there now, on node7"));
  EXPECT_FALSE(fs::exists(scratch.path() / ".owner-2"));
}

TEST(FolderLock, TakesOverFromASilentJobAndLeavesNothing) {
  const ScratchFolder scratch;
  const fs::path silent = scratch.write(".owner-4", "node7 boot pid\n1\n9\n");
  fs::last_write_time(silent, fs::file_time_type::clock::now() - std::chrono::minutes(1));
  {
    const FolderLock lock(scratch.path(), {});
    EXPECT_NO_THROW(lock.check_held());
    EXPECT_FALSE(fs::exists(silent));
    EXPECT_TRUE(fs::exists(scratch.path() / ".owner-5"));
  }
  EXPECT_FALSE(fs::exists(scratch.path() / ".owner-5"));
}

TEST(FolderLock, AJobThatWasTakenOverFindsOutAndSparesItsSuccessor) {
  const ScratchFolder scratch;
  {
    const FolderLock lock(scratch.path(), {});
    scratch.write(".owner-1", "a later job that has come round to this number");
    EXPECT_THAT(error_from(ErrorKind::failure, [&] { lock.check_held(); }),
                HasSubstr("another job has taken it over"));
  }
  EXPECT_TRUE(fs::exists(scratch.path() / ".owner-1"));
}

}  // namespace
}  // namespace residua::testing
