#include <utility>

#include "comm/cores.h"
#include "comm/launch/hosts.h"
#include "comm/launch_environment.h"
#include "comm/startup_markers.h"
#include "engine/device.h"
#include "support/helpers.h"
#include "support/variables.h"

namespace residua::testing {
namespace {

using ::testing::Optional;

std::optional<LaunchEnvironment> launched_with(std::map<std::string, std::string> values) {
  const Variables set(std::move(values));
  return find_launch_environment();
}

std::string refusal_with(std::map<std::string, std::string> values) {
  return launched_with(std::move(values)).value().refusal.value().message();
}

TEST(Launchers, AreToldApart) {
  EXPECT_FALSE(launched_with({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}));
  EXPECT_FALSE(launched_with({{"OMPI_COMM_WORLD_RANK", "0"},
                              {"OMPI_COMM_WORLD_SIZE", "1"},
                              {"SLURM_PROCID", "0"},
                              {"SLURM_STEP_NUM_TASKS", "2"}}));
  EXPECT_FALSE(launched_with({{"PMI_RANK", "1"}, {"PMI_SIZE", "2"}, {"RESIDUA_ALONE", "1"}}));
  const auto hydra = launched_with({{"PMI_RANK", "5"},
                                    {"PMI_SIZE", "8"},
                                    {"MPI_LOCALRANKID", "1"},
                                    {"SLURM_PROCID", "1"},
                                    {"SLURM_STEP_NUM_TASKS", "2"},
                                    {"RANK", "5"},
                                    {"WORLD_SIZE", "8"}})
                         .value();
  EXPECT_EQ(hydra.size, 8);
  EXPECT_FALSE(hydra.refusal);
  EXPECT_THAT(hydra.families, ElementsAre(MpiFamily::mpich));
}

TEST(Launchers, ThatMpiCannotJoinAreRefusedWithTheRemedy) {
  EXPECT_THAT(
      refusal_with({{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"PMI_RANK", "1"}, {"PMI_SIZE", "2"}}),
      HasSubstr("residua launch -np 8"));
  EXPECT_THAT(refusal_with({{"HOROVOD_RANK", "0"}, {"HOROVOD_SIZE", "2"}}), HasSubstr("--gloo"));
  EXPECT_THAT(refusal_with({{"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "2"}}),
              HasSubstr("--mpi=pmix"));
}

TEST(Cores, AreDividedOnlyWhereMasksAreEqual) {
  const CoreList all{0, 4, 1, 5, 2, 6, 3, 7};
  EXPECT_THAT(share_cores({all, all}, 1).cores, ElementsAre(2, 6, 3, 7));
  EXPECT_EQ(share_cores({all, all, all}, 2).threads, 2);
  EXPECT_THAT(share_cores({{0, 1}, {2, 3}, {0, 1}, {2, 3}}, 3).cores, ElementsAre(3));
  EXPECT_THAT(share_cores({{0, 1}, {2, 3}}, 1).cores, ElementsAre(2, 3));
  EXPECT_EQ(share_cores({{0, 1}, {0, 1}, {0, 1}}, 2).threads, 1);
  EXPECT_EQ(share_cores({all, {0, 4, 1, 5}}, 0).threads, 6);
  EXPECT_EQ(describe_cores({8, 0, 1, 2, 3}), "0-3,8");
}

TEST(Placements, TwoRanksOnOneGpuAreRefusedByItsIdentity) {
  std::vector<Placement> ranks{{"a", "H100", "GPU-1", "", 1},
                               {"a", "H100", "GPU-2", "", 1},
                               {"b", "cpu", "", "", 1},
                               {"b", "cpu", "", "", 1}};
  refuse_shared_devices(ranks);
  // Intel makes its UUIDs of PCI addresses, which identical nodes share.
  refuse_shared_devices(std::vector<Placement>{{"a", "Max", "1", "", 1}, {"b", "Max", "1", "", 1}});
  ranks.push_back(ranks[1]);
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { refuse_shared_devices(ranks); }),
              HasSubstr("ranks 1 and 4 on a would share one GPU (GPU-2)"));
}

TEST(Stall, NamesTheSilentAndTheStuckButSparesUnboundedWork) {
  const auto peer = [](const char* name, Activity activity, float seconds, double silent = 0) {
    return Peer{name, {0, activity, seconds}, silent};
  };
  using enum Activity;
  const Peer waiter = peer("a", waiting, 99);
  EXPECT_THAT(find_silence(std::array{waiter, peer("b", unbounded, 0, 11)}, 10),
              Optional(HasSubstr("with b:")));
  EXPECT_THAT(find_standstill(std::array{waiter, peer("b", stepping, 11)}, 10),
              Optional(HasSubstr("with b:")));
  EXPECT_THAT(find_standstill(std::array{waiter, waiter}, 10), Optional(HasSubstr("network")));
  EXPECT_FALSE(find_standstill(std::array{waiter, peer("b", unbounded, 99)}, 10));
  EXPECT_FALSE(find_standstill(std::array{waiter, peer("b", stepping, 1)}, 10));
  EXPECT_FALSE(find_standstill(std::array{peer("a", stepping, 99), peer("b", stepping, 99)}, 10));
}

TEST(Hosts, ReadAsEachToolWritesThem) {
  const ScratchFolder scratch;
  const HostList expected{{"a.site", 2}, {"b", 1}};
  EXPECT_EQ(parse_hosts("a.site:2, b", "-H"), expected);
  for (const char* text :
       {"a.site slots=2 max_slots=8\nb slots=1\n", "\xef\xbb\xbf# ours\r\na.site:2\r\n\r\nb",
        "a.site\nb\na.site\n", "a.site\t2 # new\nb\t1\n"}) {
    EXPECT_EQ(read_hostfile(scratch.write("hosts", text)), expected) << text;
  }
  for (const char* text : {"a;b:1", "-oProxy:1", "$(a):1", "a:0", "a:many", ","}) {
    EXPECT_THAT(error_from(ErrorKind::usage, [&] { std::ignore = parse_hosts(text, "-H"); }),
                HasSubstr("-H"));
  }
  EXPECT_EQ(format_hosts(spread_over({{"a", 48}, {"b", 48}, {"c", 48}}, 5)), "a:2,b:2,c:1");
}

TEST(Hosts, AreListedAsSlurmDoes) {
  EXPECT_EQ(slurm_host_list({"gpu012.site.org", "gpu007", "login", "gpu010", "gpu011", "gpu010",
                             "r1n9", "r1n10", "r2n9", "10.0.0.1"}),
            "10.0.0.1,gpu[007,010-012],login,r1n9,r1n10,r2n9");
  EXPECT_EQ(slurm_host_list({}), "");
}

// The watchdog's thread uses the markers while MPI sets variables, when getenv may crash.
TEST(StartupMarkers, ReadTheEnvironmentOnlyWhenTheyAreMade) {
  const ScratchFolder scratch;
  const Variables at_launch({{"RESIDUA_CACHE", scratch.path()}, {"RESIDUA_HOSTS", "a:2,b:1"}});
  const StartupMarkers first({"test", 0, 3, {}});
  const StartupMarkers second({"test", 1, 3, {}});
  const Variables later({{"RESIDUA_CACHE", scratch.path() / "later"},
                         {"RESIDUA_HOSTS", "c:3"},
                         {"PMIX_NAMESPACE", "later"}});
  second.mark_own_rank();
  EXPECT_EQ(first.describe_missing(3600), "There is no sign of rank 2 on b.");
  EXPECT_FALSE(fs::exists(scratch.path() / "later"));
}

}  // namespace
}  // namespace residua::testing
