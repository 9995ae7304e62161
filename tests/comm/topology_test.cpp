#include <numeric>

#include "comm/cores.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

/// A node of two sockets, each with two NUMA domains of eight cores with two hardware threads. As
/// Linux does, it numbers the first threads 0 to 31 and the second ones 32 to 63.
class TwoSockets : public ::testing::Test {
 protected:
  TwoSockets() {
    std::vector<int> processors(64);
    std::iota(processors.begin(), processors.end(), 0);
    for (const int processor : processors) {
      const int core = processor % 32;
      const std::string folder = fmt::format("sys/devices/system/cpu/cpu{}/", processor);
      root.write(folder + "topology/physical_package_id", fmt::format("{}\n", core / 16));
      root.write(folder + "topology/thread_siblings_list", fmt::format("{},{}\n", core, core + 32));
      root.write(fmt::format("{}node{}/cpulist", folder, core / 8), "");
    }
    all = topology.ordered(processors);
  }

  /// Attaches a GPU to each of those domains, and gives each a rank that may use every core.
  [[nodiscard]] std::vector<CoreClaim> gpus_in(const std::vector<int>& domains) const {
    std::vector<CoreClaim> claims;
    for (const int domain : domains) {
      const std::string address = fmt::format("0000:{:02x}:00.0", 7 + 64 * claims.size());
      root.write("sys/bus/pci/devices/" + address + "/local_cpulist",
                 fmt::format("{}-{},{}-{}\n", 8 * domain, 8 * domain + 7, 8 * domain + 32,
                             8 * domain + 39));
      claims.push_back({all, address});
    }
    return claims;
  }

  [[nodiscard]] std::vector<std::string> cores_of(const std::vector<CoreClaim>& claims) const {
    std::vector<std::string> cores(claims.size());
    for (std::size_t rank = 0; rank < claims.size(); ++rank)
      cores[rank] = describe_cores(plan_cores(claims, rank, topology).share.cores);
    return cores;
  }

  ScratchFolder root;
  Topology topology{root.path()};
  CoreList all;
};

TEST_F(TwoSockets, GpusInTheReverseOrderOfTheCoresGetTheirOwnDomains) {
  const std::vector<CoreClaim> as_on_polaris = gpus_in({3, 2, 1, 0});
  EXPECT_THAT(cores_of(as_on_polaris),
              ElementsAre("24-31,56-63", "16-23,48-55", "8-15,40-47", "0-7,32-39"));
  EXPECT_EQ(plan_cores(as_on_polaris, 0, topology).share.threads, 16);
  EXPECT_EQ(plan_cores(as_on_polaris, 0, topology).warning, std::nullopt);
}

TEST_F(TwoSockets, GpusOfOneDomainShareItAndThenTheRestOfItsSocket) {
  EXPECT_THAT(cores_of(gpus_in({3, 3, 1, 1})),
              ElementsAre("16-19,24-27,48-51,56-59", "20-23,28-31,52-55,60-63",
                          "0-3,8-11,32-35,40-43", "4-7,12-15,36-39,44-47"));
}

TEST_F(TwoSockets, NoCoreIsGivenTwiceOrLeftOverWhereverTheGpusAre) {
  for (int layout = 0; layout < 256; layout += 17) {
    const std::vector<CoreClaim> claims =
        gpus_in({layout % 4, layout / 4 % 4, layout / 16 % 4, layout / 64});
    std::set<int> used;
    for (std::size_t rank = 0; rank < 4; ++rank) {
      const CoreList cores = plan_cores(claims, rank, topology).share.cores;
      EXPECT_EQ(cores.size(), 16U) << layout;
      EXPECT_EQ(topology.one_for_each_core(cores).size(), 8U) << layout;
      EXPECT_FALSE(topology.near_device(cores, claims[rank].gpu).empty()) << layout;
      used.insert(cores.begin(), cores.end());
    }
    EXPECT_EQ(used.size(), 64U) << layout;
  }
}

TEST_F(TwoSockets, ALaunchersBindingStaysButIsWarnedOfIfItIsFarFromTheGpu) {
  std::vector<CoreClaim> claims = gpus_in({3, 2, 1, 0});
  for (std::ptrdiff_t rank = 0; rank < 4; ++rank)
    claims[rank].mask = {all.begin() + 16 * rank, all.begin() + 16 * (rank + 1)};
  EXPECT_EQ(cores_of(claims)[0], "0-7,32-39");
  EXPECT_THAT(plan_cores(claims, 0, topology).warning.value(),
              HasSubstr("far from its GPU at 0000:07:00.0"));
}

TEST_F(TwoSockets, RanksWithoutGpusTakeTheDomainsInOrderWithAThreadForEachCore) {
  const std::vector<CoreClaim> claims(4, {all});
  EXPECT_EQ(cores_of(claims)[1], "8-15,40-47");
  EXPECT_EQ(describe_cores(
                without_sibling_threads(plan_cores(claims, 1, topology).share, topology).cores),
            "8-15");
}

}  // namespace
}  // namespace residua::testing
