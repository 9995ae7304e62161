#include "base/error.h"
#include "base/machine.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Cgroup, TakesTheTightestAncestorInVersion2) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "0::/slurm/job_7\n");
  root.write("sys/fs/cgroup/slurm/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/slurm/memory.max", "max\n");
  root.write("sys/fs/cgroup/slurm/job_7/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/slurm/job_7/memory.max", "1000\n");
  root.write("sys/fs/cgroup/slurm/job_7/memory.stat", "anon 300\nfile 600\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.cores, 2.5);
  EXPECT_EQ(limits.free_bytes, 700);
}

TEST(Cgroup, ReadsVersion1) {
  const ScratchFolder root;
  root.write("proc/self/cgroup", "4:memory:/a\n2:cpu,cpuacct:/a\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "4096\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.cores, std::nullopt);
  EXPECT_EQ(limits.free_bytes, 4096);
}

TEST(Files, ReplacesWholeAndLeavesNothingElse) {
  const ScratchFolder scratch;
  const fs::path file = scratch.write("file", "old");
  fs::create_symlink(file, scratch.path() / "link");
  write_file_atomically(scratch.path() / "link", {"n", "ew"});
  EXPECT_EQ(scratch.read("file"), "new");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 2);
}

TEST(Files, NamesWhatWentWrong) {
  const ScratchFolder scratch;
  const auto reading = [](const fs::path& path) {
    return error_from(ErrorKind::data, [&] { std::ignore = read_file(path, 3, ErrorKind::data); });
  };
  EXPECT_THAT(reading(scratch.path() / "missing"), HasSubstr("No such file"));
  EXPECT_THAT(reading(scratch.path()), HasSubstr("is a folder"));
  EXPECT_THAT(reading(scratch.write("long", "1234")), HasSubstr("limit of 3 bytes"));
  EXPECT_THAT(error_from(ErrorKind::failure,
                         [&] { write_file_atomically(scratch.path() / "no/such", {"x"}); }),
              HasSubstr("cannot write"));
}

}  // namespace
}  // namespace residua::testing
