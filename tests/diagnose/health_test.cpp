#include "backend/host_backend.h"
#include "diagnose/hardware.h"
#include "diagnose/memory.h"
#include "report/diagnosis.h"
#include "support/clusters.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using ::testing::IsEmpty;

class NodeHealth : public ::testing::Test {
 protected:
  [[nodiscard]] std::vector<std::string> found(Verdict verdict, const Expectations& expected = {}) {
    return complaints_in(cluster.diagnose(expected), verdict);
  }
  void set(int rank, const char* name, double before, double after) {
    devices[rank].health_before[name] = before;
    devices[rank].health_after[name] = after;
  }

  SimulatedCluster cluster{32, /*gpus=*/true, /*seed=*/1};
  std::vector<Evidence>& devices = cluster.evidence.devices;
};

TEST_F(NodeHealth, EachFaultIsNamedOnItsDeviceOrItsNode) {
  set(0, health::uncorrected, 2, 2);
  set(1, health::remapped_rows, 0, 1);
  set(2, health::remap_pending, 1, 1);
  set(3, health::nvlinks_up, 18, 16);
  set(4, health::ecc_enabled, 0, 0);
  set(5, health::nvlink_errors, 0, 5000);
  devices[6].health_after = {{health::processors, 128}};
  set(8, health::host_uncorrected, 0, 1);
  set(12, health::fabric_rate, 200e9, 200e9);
  const std::vector<std::string> failures = found(Verdict::fail);
  EXPECT_THAT(
      failures,
      ElementsAre(
          HasSubstr("node000 GPU 0: uncorrected ECC errors: 2 from earlier"),
          HasSubstr("remapped rows: 1 new under load"),
          HasSubstr("bad memory stays in use until the GPU is reset"),
          HasSubstr("went from 18 to 16 NVLinks under load"),
          HasSubstr("node001 GPU 0: has ECC mode 0, where 31 of its like have ECC mode 1"),
          HasSubstr("NVLink errors: 5000 new under load"),
          HasSubstr("its sensors stopped answering under load"),
          "node002: uncorrected ECC errors: 1 new under load",
          HasSubstr(
              "node003: has 200 Gbit/s of active fabric ports, where 7 of its like have 400")));
}

TEST_F(NodeHealth, WhatAllHaveAlikeFailsOnlyAgainstABaseline) {
  Baseline baseline{"old.json"};
  baseline.device_speeds[""] = {std::log(1000), 0.005, 4};
  baseline.hardware[model_of(devices[0], health::pcie_width)][health::pcie_width] = 16;
  baseline.bandwidths[bandwidth::upload][bandwidth_kind(devices[0], bandwidth::upload)] = {
      std::log(100e9), 0.01, 9};
  for (const Evidence& device : devices)
    set(static_cast<int>(device.rank), health::pcie_width, 8, 8);
  EXPECT_THAT(found(Verdict::fail), IsEmpty());
  EXPECT_THAT(found(Verdict::pass), ::testing::Contains(HasSubstr("uses 8 of its 16 PCIe lanes")));
  EXPECT_THAT(found(Verdict::fail, {.baseline = baseline}),
              ::testing::AllOf(::testing::Not(IsEmpty()),
                               ::testing::Each(HasSubstr("where the baseline has 16 PCIe lanes")),
                               ::testing::Each(HasSubstr("below the baseline's host-to-device"))));
}

TEST_F(NodeHealth, AFewFastDevicesLeaveTheOthersInDoubtUntilABaselineSpeaks) {
  cluster.speeds[5] *= 1.4;
  cluster.speeds[9] *= 1.2;
  EXPECT_THAT(found(Verdict::fail), IsEmpty());
  EXPECT_EQ(hosts_with(cluster.diagnose(), Verdict::inconclusive), "node[000-007]");
  Baseline baseline{"old.json"};
  baseline.device_speeds[""] = {std::log(900), 0.005, 4};
  EXPECT_EQ(cluster.diagnose({.baseline = baseline}).verdict, Verdict::pass);
}

TEST_F(NodeHealth, ANodeWithMoreMemoryCondemnsNobody) {
  cluster.on_node(2, [](Evidence& device) { device.health_before[health::host_memory] *= 2; });
  EXPECT_EQ(cluster.diagnose().verdict, Verdict::pass);
}

TEST_F(NodeHealth, ADeviceOfAnotherModelCannotPassOnItsOwn) {
  devices[9].device_name = "T4";
  EXPECT_THAT(found(Verdict::inconclusive),
              ElementsAre(HasSubstr("node002 GPU 1: no other device is like it (T4)")));
}

TEST_F(NodeHealth, OneSlowLinkPutsBothEndsInDoubtAndAnEnclosedNodeIsSpared) {
  for (double& speed : cluster.evidence.links[0].bytes_per_second) speed /= 3;
  cluster.slow_links_of(3, 0.3);
  cluster.slow_links_of(5, 0.3);
  const Diagnosis diagnosis = cluster.diagnose();
  EXPECT_EQ(hosts_with(diagnosis, Verdict::fail), "node[003,005]");
  EXPECT_EQ(hosts_with(diagnosis, Verdict::inconclusive), "node[000-001,004]");
}

TEST_F(NodeHealth, TheSpeedOfTcpOnAFastFabricIsNoted) {
  for (int node = 0; node < 8; ++node) cluster.slow_links_of(node, 0.15);
  EXPECT_THAT(cluster.diagnose().job.reasons,
              ElementsAre(HasSubstr("the speed of TCP, on a fabric of 400 Gbit/s")));
}

TEST_F(NodeHealth, AnUntestedGpuLeavesItsNodeInDoubt) {
  for (Evidence& device : devices) device.working_gpus = 8;
  EXPECT_THAT(found(Verdict::inconclusive),
              ElementsAre(HasSubstr("node[000-007]: 4 of its 8 GPUs were tested")));
  cluster.on_node(3, [](Evidence& device) { device.working_gpus = 4; });
  EXPECT_EQ(cluster.diagnose({.gpus = 4}).verdict, Verdict::pass);
}

TEST_F(NodeHealth, AnotherModelOfProcessorExcusesNoGpu) {
  for (const int node : {1, 2})
    cluster.on_node(node, [&](Evidence& device) { device.processor = std::to_string(node); });
  set(8, health::nvlinks_up, 0, 0);
  const Diagnosis diagnosis = cluster.diagnose();
  EXPECT_EQ(hosts_with(diagnosis, Verdict::inconclusive), "node001");
  EXPECT_EQ(hosts_with(diagnosis, Verdict::fail), "node002");
}

TEST_F(NodeHealth, WhatCouldNotBeReadOrComparedDoesNotPass) {
  devices[4].health_before = devices[4].health_after = {};
  cluster.on_node(2, [](Evidence& device) {
    device.maker = "NVIDIA";
    device.accelerators = {"NVIDIA", "AMD"};
  });
  std::vector<double>& unsteady = cluster.evidence.links[4].bytes_per_second;
  std::fill_n(unsteady.begin(), 5, 1e9);
  EXPECT_EQ(hosts_with(cluster.diagnose(), Verdict::inconclusive), "node[001-002,004-005]");
  Baseline baseline{"old.json"};
  baseline.device_speeds[""] = {std::log(900), 0.005, 4};
  baseline.bandwidths[bandwidth::memory]["another size"] = {};
  EXPECT_EQ(hosts_with(cluster.diagnose({.baseline = baseline}), Verdict::pass), "");
}

TEST_F(NodeHealth, APairOfGpusIsSetAgainstTheSamePairInOtherNodes) {
  for (Evidence& device : devices)
    device.bandwidths[bandwidth::slower_peer].assign(
        10, device.rank % 2 == 0 || device.rank == 13 ? 10e9 : 20e9);
  // A sample that another process has delayed counts for nothing.
  devices[0].bandwidths[bandwidth::memory][3] /= 100;
  EXPECT_THAT(
      found(Verdict::fail),
      ElementsAre(HasSubstr("node003 GPU 1: 50% below its peers' bandwidth to the farther GPU")));
  EXPECT_THAT(found(Verdict::inconclusive), IsEmpty());
}

TEST(HostHealth, IsReadFromSysfs) {
  const ScratchFolder root;
  root.write("proc/meminfo", "MemTotal:       2048 kB\n");
  for (const char* controller : {"mc0", "mc1"})
    root.write(fmt::format("sys/devices/system/edac/mc/{}/ce_count", controller), "3\n");
  for (const auto& [port, state] :
       {std::pair("mlx5_0/ports/1", "4: ACTIVE"), {"mlx5_1/ports/1", "1: DOWN"}}) {
    root.write(fmt::format("sys/class/infiniband/{}/state", port), fmt::format("{}\n", state));
    root.write(fmt::format("sys/class/infiniband/{}/rate", port), "200 Gb/sec (4X HDR)\n");
  }
  Health readings = read_host_health(root.path());
  readings.erase(health::processors);
  EXPECT_EQ(readings, (Health{{health::host_memory, 2 << 20},
                              {health::host_corrected, 6},
                              {health::fabric_rate, 200e9}}));
}

/// Memory in which one bit may be stuck, or in which a second allocation may be the first again.
class FaultyMemory : public HostBackend {
 public:
  [[nodiscard]] DeviceInfo info() const override { return {}; }
  [[nodiscard]] bool supports(Precision /*precision*/) const override { return false; }
  [[nodiscard]] std::vector<Launch> lower(const Graph& /*graph*/) override { return {}; }

  [[nodiscard]] DeviceMemory allocate(Index bytes) override {
    if (aliased && first_ != nullptr) return {first_, [](std::byte* /*start*/) {}};
    DeviceMemory memory = HostBackend::allocate(bytes);
    first_ = memory.get();
    return memory;
  }
  void upload(std::byte* device, const void* host, Index bytes) override {
    HostBackend::upload(device, host, bytes);
    if (stuck_at) device[77] = *stuck_at ? device[77] | std::byte{4} : device[77] & ~std::byte{4};
  }

  std::optional<bool> stuck_at;
  bool aliased = false;

 private:
  std::byte* first_ = nullptr;
};

TEST(MemoryTest, FindsABitThatIsStuckEitherWayAndAddressesThatShareACell) {
  FaultyMemory memory;
  EXPECT_EQ(count_memory_errors(memory, 100'003), 0);
  for (const bool value : {false, true}) {
    memory.stuck_at = value;
    EXPECT_EQ(count_memory_errors(memory, 100'003), 1);
  }
  FaultyMemory wrapping;
  wrapping.aliased = true;
  EXPECT_GT(count_memory_errors(wrapping, (32 << 20) + 1000), 1900);
}

}  // namespace
}  // namespace residua::testing
