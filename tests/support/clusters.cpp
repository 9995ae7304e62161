#include "support/clusters.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace residua::testing {

SimulatedCluster::SimulatedCluster(int ranks, bool gpus, std::uint64_t seed)
    : random(seed, Purpose::checking), gpus_(gpus) {
  for (int rank = 0; rank < ranks; ++rank) add_device(rank, ranks);
  const std::size_t nodes = ranks / ranks_per_node;
  for (std::size_t node = 0; node < (nodes > 2 ? nodes : nodes - 1); ++node) {
    evidence.links.push_back({evidence.devices[node * ranks_per_node].host,
                              evidence.devices[(node + 1) % nodes * ranks_per_node].host, 2e-6,
                              samples_of(6e9, 0.08)});
  }
}

double SimulatedCluster::varied(double value, double deviation) {
  return value * std::exp(deviation * random.normal());
}

std::vector<double> SimulatedCluster::samples_of(double typical, double deviation) {
  const double own = varied(typical, 0.04);
  std::vector<double> samples(10);
  for (double& sample : samples) sample = varied(own, deviation);
  return samples;
}

void SimulatedCluster::add_device(int rank, int ranks) {
  Evidence& device = evidence.devices.emplace_back();
  device.rank = rank;
  device.ranks = ranks;
  device.host = fmt::format("node{:03}", rank / ranks_per_node);
  device.label = fmt::format("{} {}", gpus_ ? "GPU" : "CPU", rank % ranks_per_node);
  device.device = gpus_ ? "cuda" : "cpu";
  device.device_name = gpus_ ? "H100" : "EPYC";
  device.workload = {"resnet50", 64, 224, "fp32"};
  device.threads = 32;
  device.checksum = "0badcafe";
  device.phases = {last_phase};
  device.health_before = {{health::processors, 128},
                          {health::host_memory, varied(540e9, 0.001)},
                          {health::fabric_rate, 400e9},
                          {health::host_corrected, 0},
                          {health::host_uncorrected, 0}};
  device.bandwidths[bandwidth::memory] = samples_of(gpus_ ? 2.5e12 : 90e9, 0.04);
  if (gpus_) {
    device.device_uuid = fmt::format("GPU-{}", rank);
    device.working_gpus = ranks_per_node;
    // One sound GPU in twenty has corrected a few errors, or remapped a row, at some time.
    const double old_errors = random.below(20) == 0 ? 3 : 0;
    device.health_before.insert({{health::gpu_memory, 85e9},
                                 {health::ecc_enabled, 1},
                                 {health::corrected, old_errors},
                                 {health::uncorrected, 0},
                                 {health::remapped_rows, old_errors},
                                 {health::remap_pending, 0},
                                 {health::remap_failed, 0},
                                 {health::pcie_width, 16},
                                 {health::pcie_max_width, 16},
                                 {health::pcie_replays, 0},
                                 {health::nvlinks_up, 18},
                                 {health::nvlink_errors, 0}});
    device.bandwidths[bandwidth::upload] = samples_of(50e9, 0.04);
    device.bandwidths[bandwidth::peer] = samples_of(300e9, 0.06);
  }
  device.health_after = device.health_before;
  if (gpus_ && random.below(20) == 0) device.health_after[health::pcie_replays] += 2;
  speeds.push_back(varied(1000, 0.015));
}

// The whole cluster drifts by 3% between rounds. A timing varies by 1% on a GPU and 3% on a CPU,
// and one in fifty is disturbed and loses 15%.
void SimulatedCluster::add_round() {
  const double drift = varied(1, 0.03);
  for (Evidence& device : evidence.devices) {
    for (std::vector<double>* timings : {&device.alone, &device.with_node}) {
      const double disturbance = random.below(50) == 0 ? 0.85 : 1;
      timings->push_back(varied(speeds[device.rank] * drift * disturbance, gpus_ ? 0.01 : 0.03));
    }
  }
}

Diagnosis SimulatedCluster::diagnose(const Expectations& expectations) {
  for (int round = 1; round <= 20; ++round) {
    add_round();
    if (round >= 5 && std::ranges::count(judge_devices(evidence.devices, expectations),
                                         Verdict::inconclusive, &Finding::verdict) == 0)
      break;
  }
  return judge(evidence, expectations);
}

std::vector<int> SimulatedCluster::choose(int wanted, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  for (int i = 0; i < wanted; ++i) std::swap(numbers[i], numbers[i + random.below(count - i)]);
  numbers.resize(wanted);
  return numbers;
}

void SimulatedCluster::on_node(int node, const std::function<void(Evidence&)>& change) {
  for (Evidence& device : evidence.devices) {
    if (device.rank / ranks_per_node == node) change(device);
  }
}

void SimulatedCluster::slow_links_of(int node, double share) {
  const std::string host = fmt::format("node{:03}", node);
  for (LinkTiming& link : evidence.links) {
    if (link.host == host || link.other_host == host)
      link.bytes_per_second = samples_of(6e9 * share, 0.08);
  }
}

}  // namespace residua::testing
