#include "backend/cuda/nvidia/planner.h"

#include <algorithm>
#include <array>
#include <set>

#include "backend/cuda/fusion_sites.h"
#include "backend/cuda/nvidia/cuda_backend.h"
#include "backend/cuda/nvidia/cudnn_library.h"
#include "base/error.h"
#include "base/text.h"

namespace residua::cuda {
namespace {

struct Chip {
  int capability;
  const char* example;
  int multiprocessors;
  int shared_kib_per_block;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int cache_mib;
};

constexpr std::array<Chip, 6> chips{{{70, "V100", 80, 96, 2048, 32, 6},
                                     {75, "T4", 40, 64, 1024, 16, 4},
                                     {80, "A100", 108, 163, 2048, 32, 40},
                                     {86, "A40", 84, 99, 1536, 16, 6},
                                     {89, "L40S", 142, 99, 1536, 24, 96},
                                     {90, "H100", 132, 227, 2048, 32, 50}}};

/// cuDNN's form for a device, which is not documented. Clocks and memory only steer its heuristics.
std::string describe_chip(const Chip& chip) {
  return fmt::format(
      R"({{"deviceVer":{},"deviceName":"{}","multiProcessorCount":{},"maxSharedMemoryPerBlockOptin":{},)"
      R"("maxThreadsPerSM":{},"maxCtasPerSM":{},"l2CacheSize":{},"reservedSharedMemoryPerBlock":{},)"
      R"("warpSize":32,"maxSharedMemoryPerBlock":49152,"maxRegistersPerSM":65536,"regsPerBlock":65536,)"
      R"("maxThreadsPerBlock":1024,"totalGlobalMem":85000000000,"smClockRateKHz":1980000,)"
      R"("memClockRateKHz":2619000,"maxBlockSize":[1024,1024,64],"maxGridSize":[2147483647,65535,65535],)"
      R"("supportCoopLaunch":1,"driverVer":{},"pciDeviceId":0,"isTccDriver":0,"cudaDeviceId":0}})",
      10 * chip.capability, chip.example, chip.multiprocessors, chip.shared_kib_per_block << 10,
      chip.threads_per_multiprocessor, chip.blocks_per_multiprocessor, chip.cache_mib << 20,
      chip.capability >= 80 ? 1024 : 0, cudnnGetCudartVersion());
}

const Chip& chip_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Chip& chip : chips) {
    if (names.emplace_back(fmt::format("sm_{}", chip.capability)) == name) return chip;
  }
  fail_usage("--plan-for {}: no such chip. Choose from {}.", name, join(names, ", "));
}

/// Each with whether the step needs it.
std::vector<std::pair<ConvSpec, bool>> specs_of(const Graph& graph) {
  std::vector<std::pair<ConvSpec, bool>> specs;
  for (const Op& operation : graph.ops()) {
    if (const auto* conv = std::get_if<op::Convolution>(&operation)) {
      specs.emplace_back(ConvSpec::of(graph, *conv), true);
    }
  }
  if (graph.precision() != Precision::fp16) return specs;
  for (const FusionSite& site : find_fusion_sites(graph)) {
    const ConvSpec spec = ConvSpec::of(graph, std::get<op::Convolution>(graph.ops()[site.forward]));
    if (site.moments) specs.emplace_back(spec.as(Pattern::forward_with_sums), false);
    if (!site.inner) continue;
    for (const Pattern pattern : {Pattern::normed_forward_with_sums,
                                  Pattern::normed_weight_gradient, Pattern::gated_data_gradient}) {
      specs.emplace_back(spec.as(pattern), false);
    }
  }
  return specs;
}

}  // namespace

Planner make_planner(const std::string& chip) {
  const Chip& described = chip_named(chip);
  const auto plan = [library = cudnn_library_without_device(describe_chip(described)),
                     seen = std::set<std::string>()](const Graph& graph) mutable {
    std::vector<PlannedWork> planned;
    for (const auto& [spec, needed] : specs_of(graph)) {
      if (seen.insert(spec.key()).second)
        planned.push_back({spec.key(), needed, !library(spec, {}).empty()});
    }
    return planned;
  };
  return {
      {"cuda", fmt::format("a described {} ({})", described.example, chip), 1, library_versions()},
      std::bind_front(chip_supports, described.capability),
      plan};
}

}  // namespace residua::cuda
