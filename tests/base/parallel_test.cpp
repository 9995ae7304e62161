#include "base/parallel.h"

#include <atomic>
#include <ctime>
#include <thread>

#include "base/affinity.h"
#include "comm/cores.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Parallel, VisitsEachIndexOnceAndRethrowsTheFirstError) {
  const auto check = [] {
    std::vector<int> visits(101);
    parallel_for(101, [&](Range range) {
      // A loop within a part runs on that part's thread.
      parallel_parts(range.size(), [&](Index i) { ++visits[range.begin + i]; });
    });
    EXPECT_EQ(visits, std::vector<int>(101, 1));
    const auto throwing = [](Index part) {
      if (part >= 5) fail("part {}", part);
    };
    EXPECT_EQ(error_from(ErrorKind::failure, [&] { parallel_parts(50, throwing); }), "part 5");
  };
  for (const int threads : {1, 2, 5}) {
    set_thread_count(threads);
    check();
    hold_threads(check);
  }
  EXPECT_EQ(error_from(ErrorKind::failure, [] { hold_threads([] { fail("held"); }); }), "held");
  EXPECT_FALSE(threads_are_held());
}

TEST(Parallel, OtherThreadsTakeTheShareOfOneThatIsStuck) {
  set_thread_count(2);
  std::atomic<int> ended = 0;
  std::array<int, 8> thread_of{};
  parallel_parts(8, [&](Index part) {
    thread_of.at(part) = thread_index();
    while (part == 1 && ended < 7) std::this_thread::yield();
    ++ended;
  });
  for (const int part : {3, 5, 7}) EXPECT_NE(thread_of.at(part), thread_of[1]);
}

TEST(Parallel, ThreadsArePinnedOnlyWhileTheyAreHeld) {
  const CoreList allowed = own_processors();
  if (allowed.size() < 2) GTEST_SKIP() << "this process has only one processor";
  set_thread_count(2, {allowed[1], allowed[0]});
  const auto masks_of_both_threads = [] {
    std::array<CoreList, 2> masks;
    std::atomic<int> begun = 0;
    parallel_parts(2, [&](Index /*part*/) {
      masks.at(thread_index()) = own_processors();
      for (++begun; begun < 2;) std::this_thread::yield();
    });
    return masks;
  };
  hold_threads([&] {
    EXPECT_THAT(masks_of_both_threads(), ElementsAre(CoreList{allowed[1]}, CoreList{allowed[0]}));
  });
  EXPECT_THAT(masks_of_both_threads(), ElementsAre(allowed, allowed));
  set_thread_count(2);
}

// The work is counted in this thread's own processor time, which a busy machine does not change.
TEST(Parallel, TheCriticalPathIsTheSerialTimePlusEachLoopsLongestThread) {
  const auto work_for = [](Index milliseconds) {
    const auto now = [] {
      timespec time{};
      clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
      return time.tv_sec * 1'000'000'000 + time.tv_nsec;
    };
    const auto end = now() + milliseconds * 1'000'000;
    while (now() < end) {
    }
  };
  set_thread_count(4);
  CriticalPath path;
  work_for(20);
  parallel_parts(4, [&](Index part) { work_for(part == 2 ? 60 : 20); });
  parallel_parts(8, [&](Index /*part*/) { work_for(20); });
  EXPECT_NEAR(path.lap(), 0.020 + 0.060 + 0.040, 0.018);
}

// There are two sockets, each with two NUMA domains of one core, and Linux numbers each core's
// second hardware thread after all the first ones. The domains take turns between the sockets.
TEST(Topology, GivesEachPhysicalCoreOneThreadAndEachDomainItsOwnRank) {
  const ScratchFolder sysfs;
  for (int processor = 0; processor < 8; ++processor) {
    const int core = processor % 4;
    const std::string folder = fmt::format("sys/devices/system/cpu/cpu{}/", processor);
    sysfs.write(folder + "topology/physical_package_id", fmt::format("{}\n", core % 2));
    sysfs.write(folder + "topology/thread_siblings_list", fmt::format("{},{}\n", core, core + 4));
    sysfs.write(fmt::format("{}node{}/cpulist", folder, 3 - core), "");
  }
  const Topology topology(sysfs.path());
  const CoreList all = topology.ordered({0, 1, 2, 3, 4, 5, 6, 7});
  EXPECT_THAT(all, ElementsAre(2, 6, 0, 4, 3, 7, 1, 5));
  EXPECT_EQ(topology.count_numa_domains(all), 4);
  EXPECT_EQ(topology.count_numa_domains(share_cores({all, all, all, all}, 2).cores), 1);

  const CoreShare whole = without_sibling_threads({all, 8}, topology);
  EXPECT_EQ(whole.threads, 4);
  EXPECT_THAT(whole.cores, ElementsAre(2, 0, 3, 1));
  // Under a quota, other jobs use the same processors, so none is pinned.
  const CoreShare limited = without_sibling_threads({all, 3}, topology);
  EXPECT_EQ(limited.threads, 3);
  EXPECT_TRUE(limited.cores.empty());
}

}  // namespace
}  // namespace residua::testing
