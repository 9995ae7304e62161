#include "diagnose/judgement.h"

#include <cmath>
#include <random>

#include "report/diagnosis.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using ::testing::IsEmpty;

/// Four GPUs a node, at 1,000 images a second, on a machine that drifts by 20% between rounds.
ClusterEvidence cluster_of(int nodes, double noise = 0.005) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed)
  std::normal_distribution<double> normal;
  ClusterEvidence cluster;
  for (int rank = 0; rank < 4 * nodes; ++rank) {
    Evidence& device = cluster.devices.emplace_back();
    device.rank = rank;
    device.host = fmt::format("node{}", 10 + rank / 4);
    device.label = fmt::format("GPU {}", rank % 4);
    device.device_name = "H100";
    device.device_uuid = std::to_string(rank % 4);  // As Intel's, they differ only within a node.
    device.checksum = "0badcafe";
    device.working_gpus = 4;
    for (int round = 0; round < 8; ++round) {
      for (auto* speeds : {&device.alone, &device.with_node})
        speeds->push_back((round % 2 == 0 ? 1000 : 1200) * std::exp(noise * normal(random)));
    }
  }
  return cluster;
}

void slow_down(std::vector<double>& speeds, double share) {
  for (double& speed : speeds) speed *= 1 - share;
}

std::vector<std::string> failures_in(const ClusterEvidence& cluster,
                                     const Expectations& expected = {}) {
  return complaints_in(judge(cluster, expected), Verdict::fail);
}

TEST(Judgement, WhatSlowsAllAtOnceBlamesNobody) {
  ClusterEvidence cluster = cluster_of(3);
  cluster.together = {12 * 900.0, {1, 1, 1}, {}, {}};
  const Diagnosis diagnosis = judge(cluster, {.gpus = 4});
  EXPECT_EQ(diagnosis.verdict, Verdict::pass);
  EXPECT_NEAR(diagnosis.scaling_efficiency.value(), 900 * (1 / 1000.0 + 1 / 1200.0) / 2, 0.002);
}

TEST(Judgement, ItNamesTheSlowDeviceWithWhatItsSensorsSaid) {
  ClusterEvidence cluster = cluster_of(3, 0.001);
  slow_down(cluster.devices[10].alone, 0.14);
  cluster.devices[10].throttling = {throttle::power};
  EXPECT_THAT(failures_in(cluster), ElementsAre("node12 GPU 2: 14% below its peers, power-capped"));
  EXPECT_EQ(hosts_with(judge(cluster, {}), Verdict::fail), "node12");
}

TEST(Judgement, ANodeThatSagsOnlyUnderFullLoadFails) {
  ClusterEvidence cluster = cluster_of(3, 0.001);
  for (int rank = 4; rank < 8; ++rank) slow_down(cluster.devices[rank].with_node, 0.25);
  EXPECT_THAT(failures_in(cluster),
              ElementsAre("4 devices on node11: 25% below its peers when its node is busy"));
}

TEST(Judgement, NoiseIsInconclusive) {
  EXPECT_EQ(judge(cluster_of(1, 0.2), {}).verdict, Verdict::inconclusive);
}

TEST(Judgement, OtherKindsOfDeviceAreNoPeers) {
  ClusterEvidence cluster = cluster_of(2);
  cluster.devices[0].device_name = "T4";
  cluster.devices[0].checksum = "12345678";
  slow_down(cluster.devices[0].alone, 0.8);
  EXPECT_THAT(failures_in(cluster), IsEmpty());
}

TEST(Judgement, TheMajorityDecidesOnChecksumsAndWithoutOneAllFail) {
  ClusterEvidence cluster = cluster_of(1);
  cluster.devices[1].checksum = "12345678";
  EXPECT_THAT(failures_in(cluster),
              ElementsAre("node10 GPU 1: its checksum differs from that of 3 identical devices"));
  cluster.devices[2].checksum = "12345678";
  EXPECT_THAT(failures_in(cluster),
              ElementsAre(HasSubstr("4 devices on node10: identical devices give")));
}

TEST(Judgement, AClusterThatIsEvenlyBadFailsOnWhatIsExpected) {
  const ClusterEvidence cluster = cluster_of(1);
  EXPECT_THAT(failures_in(cluster, {.gpus = 8}),
              ElementsAre("node10: 4 of the 8 expected GPUs work"));
  Baseline baseline{"old.json"};
  baseline.device_speeds[""] = {std::log(2200), 0.01, 4};
  EXPECT_THAT(failures_in(cluster, {.baseline = baseline}),
              ElementsAre("4 devices on node10: 50% below the baseline"));
}

TEST(Judgement, ASlowLinkIsLaidAtTheNodeThatHasNoGoodOne) {
  ClusterEvidence cluster = cluster_of(4);
  for (const auto& [one, other] : {std::pair(10, 11), {11, 12}, {12, 13}, {10, 13}}) {
    cluster.links.push_back({fmt::format("node{}", one), fmt::format("node{}", other), 1e-6,
                             std::vector(10, one == 12 || other == 12 ? 5e9 : 20e9)});
  }
  EXPECT_THAT(failures_in(cluster), ElementsAre("node12: 75% below its peers' network speed"));
}

TEST(Judgement, SlowingInTheSoakFailsOnlyOnASensorsWord) {
  ClusterEvidence cluster = cluster_of(1);
  Evidence& device = cluster.devices[3];
  device.soak.assign(10, 1000);
  device.soak.resize(30, 700);
  EXPECT_EQ(judge(cluster, {}).verdict, Verdict::inconclusive);
  device.throttling = {throttle::heat};
  device.peak_celsius = 91;
  EXPECT_THAT(
      failures_in(cluster),
      ElementsAre(
          "node10 GPU 3: 30% slower at the end of the soak than at its start, too hot, at 91 °C"));
}

TEST(Judgement, ADeviceThatWasHotFromEarlyOnFailsAgainstItsPeers) {
  ClusterEvidence cluster = cluster_of(1);
  for (Evidence& device : cluster.devices) device.soak.assign(30, device.rank == 2 ? 750 : 1000);
  EXPECT_THAT(failures_in(cluster),
              ElementsAre("node10 GPU 2: 25% below its peers at the end of the soak"));
}

TEST(Judgement, ARankThatGotAnothersGpuShowsThatOneIsMissing) {
  ClusterEvidence cluster = cluster_of(2);
  for (int rank = 4; rank < 8; ++rank) cluster.devices[rank].working_gpus = 3;
  cluster.devices[7].device_uuid = cluster.devices[4].device_uuid;
  fail_shared_gpus(cluster.devices);
  EXPECT_THAT(failures_in(cluster, {.gpus = 4}),
              ElementsAre("node11 rank 7: has no GPU of its own: it got that of rank 4",
                          HasSubstr("node11: 3 of the 4 expected GPUs work")));
}

TEST(Judgement, ANodeThatFellBackOnItsProcessorsDoesNotPass) {
  ClusterEvidence cluster = cluster_of(2);
  for (int rank = 4; rank < 8; ++rank) {
    cluster.devices[rank].device = "cpu";
    cluster.devices[rank].device_name = "EPYC";
    cluster.devices[rank].device_uuid.clear();
    cluster.devices[rank].working_gpus = 0;
  }
  EXPECT_EQ(hosts_with(judge(cluster, {}), Verdict::inconclusive), "node11");
}

TEST(Judgement, TheMedianOfOthersLeavesOneOut) {
  const std::vector<double> sorted{1, 2, 2, 5, 9};
  for (std::size_t own = 0; own < sorted.size(); ++own) {
    std::vector<double> others = sorted;
    others.erase(others.begin() + static_cast<Index>(own));
    EXPECT_EQ(median_of_others(sorted, sorted[own]), quantile(others, 0.5));
  }
}

}  // namespace
}  // namespace residua::testing
