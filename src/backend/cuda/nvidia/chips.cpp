#include "backend/cuda/nvidia/chips.h"

#include <cudnn_graph.h>

#include <array>

#include "base/error.h"
#include "base/text.h"

namespace residua::cuda {
namespace {

constexpr std::array<Chip, 6> chips{{{70, "V100 32GB", 80, 96, 2048, 32, 6, 32'500},
                                     {75, "T4", 40, 64, 1024, 16, 4, 14'900},
                                     {80, "A100 80GB", 108, 163, 2048, 32, 40, 81'000},
                                     {86, "A40", 84, 99, 1536, 16, 6, 45'400},
                                     {89, "L40S", 142, 99, 1536, 24, 96, 45'400},
                                     {90, "H100 80GB", 132, 227, 2048, 32, 50, 81'000}}};

}  // namespace

// NVIDIA does not document this format. A cuDNN ignores keys that it does not know, and later ones
// demand more of them. The clocks and the memory only steer its heuristics, so they are the same
// for every chip.
std::string describe_chip(const Chip& chip) {
  return fmt::format(
      R"({{"deviceVer":{},"deviceName":"{}","multiProcessorCount":{},"maxSharedMemoryPerBlockOptin":{},)"
      R"("maxThreadsPerSM":{},"maxCtasPerSM":{},"l2CacheSize":{},"reservedSharedMemoryPerBlock":{},)"
      R"("warpSize":32,"maxSharedMemoryPerBlock":49152,"maxRegistersPerSM":65536,"regsPerBlock":65536,)"
      R"("maxThreadsPerBlock":1024,"totalGlobalMem":85000000000,"smClockRateKHz":1980000,)"
      R"("memClockRateKHz":2619000,"maxBlockSize":[1024,1024,64],"maxGridSize":[2147483647,65535,65535],)"
      R"("memoryBusWidth":5120,"oversizedSharedMemoryPerBlock":0,)"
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
  fail_usage(for_option("plan-for", name), "no such chip.",
             Remedy("Choose from {}.", join(names, ", ")));
}

}  // namespace residua::cuda
