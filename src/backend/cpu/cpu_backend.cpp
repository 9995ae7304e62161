#include "backend/cpu/cpu_backend.h"

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <mutex>

#include "backend/cpu/fusion.h"
#include "backend/cpu/lowering.h"
#include "backend/cpu/pair_product.h"
#include "backend/host_backend.h"
#include "backend/onednn.h"
#include "backend/registry.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "graph/fusion/matcher.h"

namespace residua {
namespace {

class CpuBackend final : public HostBackend {
 public:
  [[nodiscard]] DeviceInfo info() const override {
    return {"cpu",
            cpu_model_name(),
            thread_count(),
            {{"oneDNN", onednn_version()},
             {"Highway", fmt::format("{}.{}.{} ({})", HWY_MAJOR, HWY_MINOR, HWY_PATCH,
                                     cpu::vector_instruction_set())}}};
  }

  [[nodiscard]] bool supports(Precision precision) const override {
    return precision != Precision::fp64 && precision != Precision::tf32;
  }

  [[nodiscard]] Precision fastest_precision() const override {
    return onednn_instruction_sets().amx_bf16 || cpu::has_pair_products() ? Precision::bf16
                                                                          : Precision::fp32;
  }

  void upload(std::byte* device, const void* host, Index bytes) override {
    filters_.forget(device, bytes);
    // Linux puts a page in the NUMA domain of the thread that first writes it, so copying in
    // parallel also spreads the weights over the domains.
    constexpr Index piece_bytes = 1 << 20;
    parallel_for(divide_up(bytes, piece_bytes), [&](Range pieces) {
      const Index first = pieces.begin * piece_bytes;
      std::memcpy(device + first, static_cast<const std::byte*>(host) + first,
                  std::min(pieces.end * piece_bytes, bytes) - first);
    });
  }

  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override {
    const cpu::ConvChooser chooser{filters_};
    FusionPlan plan(graph);
    match_regions(plan, [&](const Region& region) { return cpu::accepts(plan, chooser, region); });
    std::vector<Launch> launches;
    for (std::size_t i = 0; i < graph.ops().size(); ++i) {
      const Region* region = plan.at(i);
      if (region == nullptr) continue;
      const Op& operation = graph.ops()[i];
      Launch& launch = launches.emplace_back();
      if (!region->is_single()) {
        launch = cpu::lower_region(plan, chooser, *region);
      } else if (is_collective(operation)) {
        launch = with_operation(operation, lower_collective(graph, operation));
      } else {
        launch = with_operation(operation, visit_local(cpu::Lowering{graph, chooser}, operation));
      }
      launch.may_have_gaps = cpu::operands_that_may_have_gaps(launch.ops);
    }
    return launches;
  }

  // The threads are held through each run of our own kernels, and let go for oneDNN's.
  [[nodiscard]] Kernel seal(std::vector<Kernel> kernels, bool /*with_collectives*/) override {
    const auto calls_onednn = [](const Kernel& kernel) {
      return kernel.target<cpu::CallsOnednn>() != nullptr;
    };
    std::vector<Kernel> runs;
    for (auto first = kernels.begin(); first != kernels.end();) {
      const auto end = std::find_if(first, kernels.end(), calls_onednn);
      if (end == first) {
        runs.push_back(*first++);
      } else {
        runs.emplace_back([ours = in_sequence({first, end})] { hold_threads(ours); });
        first = end;
      }
    }
    return in_sequence(std::move(runs));
  }

 private:
  FilterCache filters_{*this};
};

const bool cpu_registered =
    register_backend({.name = "cpu",
                      .open = [](const DeviceRequest& /*request*/) { return make_cpu_backend(); },
                      .priority = 1,
                      .present = [] { return true; }});

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() {
  // Our kernels keep to oneDNN's limit, so that one variable holds the whole program to AVX2.
  static std::once_flag limited;
  std::call_once(limited, [] {
    if (HWY_ARCH_X86 && !onednn_instruction_sets().avx512) hwy::DisableTargets(HWY_AVX2 - 1);
  });
  return std::make_unique<CpuBackend>();
}

}  // namespace residua
