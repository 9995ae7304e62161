// Plants faults in simulated clusters, and counts the verdicts. docs/diagnose.md quotes the counts
// that this prints with RESIDUA_SIMULATION_SEEDS=20.
#include <iostream>

#include "base/environment.h"
#include "support/clusters.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

/// Spoils a cluster of `nodes`, and returns the nodes that it has spoilt.
using Fault = std::function<std::vector<int>(SimulatedCluster&, int nodes)>;

struct PlantedFault {
  std::string name;
  Fault plant;
  bool needs_gpus = false;
};

/// Slows that share of the devices by 20% to 50%, but at least one and never all.
Fault slow_devices(double share) {
  return [=](SimulatedCluster& cluster, int nodes) {
    const int ranks = nodes * SimulatedCluster::ranks_per_node;
    std::vector<int> spoilt;
    for (const int rank :
         cluster.choose(std::clamp(static_cast<int>(share * ranks), 1, ranks - 1), ranks)) {
      cluster.speeds[rank] *= cluster.random.uniform(0.5, 0.8);
      spoilt.push_back(rank / SimulatedCluster::ranks_per_node);
    }
    return spoilt;
  };
}

Fault on_nodes(double share, const std::function<void(SimulatedCluster&, Evidence&)>& spoil) {
  return [=](SimulatedCluster& cluster, int nodes) {
    const std::vector<int> spoilt =
        cluster.choose(std::clamp(static_cast<int>(share * nodes), 1, nodes - 1), nodes);
    for (const int node : spoilt)
      cluster.on_node(node, [&](Evidence& device) { spoil(cluster, device); });
    return spoilt;
  };
}

Fault on_one_device(const std::function<void(Evidence&)>& spoil) {
  return on_nodes(0, [=](SimulatedCluster& /*cluster*/, Evidence& device) {
    if (device.rank % SimulatedCluster::ranks_per_node == 1) spoil(device);
  });
}

Fault new_errors(const char* counter, double count) {
  return on_one_device([=](Evidence& device) { device.health_after[counter] += count; });
}

Fault fewer(const char* part, double count) {
  return on_one_device(
      [=](Evidence& device) { device.health_before[part] = device.health_after[part] = count; });
}

Fault half_the_bandwidth(const char* name) {
  return on_one_device([=](Evidence& device) {
    for (double& sample : device.bandwidths[name]) sample /= 2;
  });
}

void slow_by_a_fifth(SimulatedCluster& cluster, Evidence& device) {
  cluster.speeds[device.rank] *= 0.8;
}

void lose_half_the_cores(SimulatedCluster& cluster, Evidence& device) {
  device.health_before[health::processors] /= 2;
  device.threads /= 2;
  if (device.device_uuid.empty()) cluster.speeds[device.rank] /= 2;
}

// The launcher then starts a rank for each GPU that is left, and nobody has said how many to
// expect.
std::vector<int> lose_a_gpu(SimulatedCluster& cluster, int nodes) {
  const int node = cluster.choose(1, nodes).front();
  cluster.on_node(node, [](Evidence& device) { --device.working_gpus; });
  std::erase_if(cluster.evidence.devices, [&](const Evidence& device) {
    return device.rank == node * SimulatedCluster::ranks_per_node + 3;
  });
  return {node};
}

// Two nodes have only one link, which nothing can be set against.
std::vector<int> spoil_links(SimulatedCluster& cluster, int nodes) {
  if (nodes == 2) return {};
  const std::vector<int> spoilt = cluster.choose(std::max(nodes / 8, 1), nodes);
  for (const int node : spoilt) cluster.slow_links_of(node, 0.5);
  return spoilt;
}

std::vector<PlantedFault> planted_faults() {
  return {{"none", [](SimulatedCluster& /*cluster*/, int /*nodes*/) { return std::vector<int>(); }},
          {"one slow device", slow_devices(0)},
          {"a tenth of the devices slow", slow_devices(0.1)},
          {"most devices slow", slow_devices(0.8)},
          {"all devices but one slow", slow_devices(1)},
          {"half the nodes slow", on_nodes(0.5, slow_by_a_fifth)},
          {"most nodes slow", on_nodes(0.8, slow_by_a_fifth)},
          {"all nodes but one slow", on_nodes(1, slow_by_a_fifth)},
          {"one node with half its cores", on_nodes(0, lose_half_the_cores)},
          {"most nodes with half their cores", on_nodes(0.8, lose_half_the_cores)},
          {"bad links", spoil_links},
          {"slow memory", half_the_bandwidth(bandwidth::memory)},
          {"a missing GPU", lose_a_gpu, true},
          {"an uncorrected ECC error", new_errors(health::uncorrected, 1), true},
          {"many corrected ECC errors", new_errors(health::corrected, 200), true},
          {"PCIe replays", new_errors(health::pcie_replays, 500), true},
          {"half the PCIe lanes", fewer(health::pcie_width, 8), true},
          {"an NVLink down", fewer(health::nvlinks_up, 17), true},
          {"a slow bus", half_the_bandwidth(bandwidth::upload), true}};
}

struct VerdictCounts {
  std::map<Verdict, double> faulty, healthy;

  void add(const Diagnosis& diagnosis, const std::vector<int>& spoilt) {
    for (std::size_t node = 0; node < diagnosis.nodes.size(); ++node)
      ++(std::ranges::count(spoilt, node) > 0 ? faulty : healthy)[diagnosis.nodes[node].verdict];
  }
};

TEST(SimulatedClusters, NoFaultyNodePassesAndFewHealthyOnesFail) {
  const Index seeds = number_variable("RESIDUA_SIMULATION_SEEDS").value_or(1);
  std::uint64_t seed = 0;
  VerdictCounts counts;
  for (const PlantedFault& fault : planted_faults()) {
    for (const int ranks : {8, 16, 32, 128, 512}) {
      for (Index trial = fault.needs_gpus ? seeds : 0; trial < 2 * seeds; ++trial) {
        SimulatedCluster cluster(ranks, /*gpus=*/trial >= seeds, ++seed);
        const std::vector<int> spoilt =
            fault.plant(cluster, ranks / SimulatedCluster::ranks_per_node);
        const double passed_before = counts.faulty[Verdict::pass];
        counts.add(cluster.diagnose(), spoilt);
        EXPECT_EQ(counts.faulty[Verdict::pass], passed_before) << fault.name << ", seed " << seed;
      }
    }
  }
  for (auto [name, of] : {std::pair("faulty", counts.faulty), {"healthy", counts.healthy}}) {
    std::cout << fmt::format("{} nodes: {} pass, {} inconclusive, {} fail\n", name,
                             of[Verdict::pass], of[Verdict::inconclusive], of[Verdict::fail]);
  }
  EXPECT_LT(counts.healthy[Verdict::fail], 0.01 * counts.healthy[Verdict::pass]);
  EXPECT_LT(counts.healthy[Verdict::inconclusive], 0.03 * counts.healthy[Verdict::pass]);
}

}  // namespace
}  // namespace residua::testing
