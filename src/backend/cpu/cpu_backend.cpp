#include "backend/cpu/cpu_backend.h"

#include <hwy/highway.h>

#include <set>

#include "backend/cpu/fusion.h"
#include "backend/cpu/lowering.h"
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
  explicit CpuBackend(bool deterministic) : deterministic_(deterministic) {}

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

  void upload(std::byte* device, const void* host, Index bytes) override {
    filters_.forget(device, bytes);
    HostBackend::upload(device, host, bytes);
  }

  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override {
    std::vector<Launch> launches =
        lower_with(graph, deterministic_ ? cpu::Contest::ours_wins : cpu::Contest::timed);
    std::erase_if(launches, [](const Launch& launch) { return launch.ops.empty(); });
    return launches;
  }

  // Timing, the cache or a checkpoint may give any of the contested layers to oneDNN. Giving it all
  // of them keeps the most activations, since its kernels recompute none. A layer that stays ours
  // may need more while it runs, though, so each slot also gets room for what our kernel would use
  // there.
  [[nodiscard]] std::vector<Launch> lower_for_sizing(const Graph& graph) override {
    if (deterministic_) return lower(graph);
    std::vector<Launch> bound = lower_with(graph, cpu::Contest::onednn_wins);
    const std::vector<Launch> ours = lower_with(graph, cpu::Contest::ours_wins);
    std::set<TensorId> stored;
    for (std::size_t i = 0; i < bound.size(); ++i) {
      Launch& launch = bound[i];
      launch.scratch_bytes = std::max(
          {launch.scratch_bytes, ours[i].scratch_bytes, own_scratch_bytes(graph, graph.ops()[i])});
      std::vector<TensorId>& gaps = launch.may_have_gaps;
      // A tensor that exists by now is kept alive, and any other counts as scratch.
      for (const auto* operands : {&ours[i].operands.reads, &ours[i].operands.writes}) {
        for (const TensorId id : *operands) {
          if (stored.contains(id)) {
            launch.operands.reads.push_back(id);
            if (std::ranges::count(ours[i].may_have_gaps, id) > 0) gaps.push_back(id);
          } else if (!graph[id].persistent() &&
                     std::ranges::count(launch.operands.writes, id) == 0) {
            launch.scratch_bytes += graph[id].bytes();
          }
        }
      }
      stored.insert(launch.operands.writes.begin(), launch.operands.writes.end());
    }
    return bound;
  }

 private:
  /// Returns a slot for each operation. Fusion leaves some of them empty.
  [[nodiscard]] std::vector<Launch> lower_with(const Graph& graph, cpu::Contest contest) {
    const cpu::ConvChooser chooser{*this, filters_, contest};
    FusionPlan plan(graph);
    match_regions(plan, [&](const Region& region) {
      // What a chain keeps alive depends on what the convolutions have left to it, so the upper
      // bound on memory does without chains.
      const bool is_chain = is_pointwise(graph.ops()[region.core.front()]);
      return (!is_chain || contest != cpu::Contest::onednn_wins) &&
             cpu::accepts(plan, chooser, region);
    });
    std::vector<Launch> launches(graph.ops().size());
    for (std::size_t i = 0; i < launches.size(); ++i) {
      const Region* region = plan.at(i);
      if (region == nullptr) continue;
      const Op& operation = graph.ops()[i];
      if (!region->is_single()) {
        launches[i] = cpu::lower_region(plan, chooser, *region);
      } else if (is_collective(operation)) {
        launches[i] = with_operation(operation, lower_collective(graph, operation));
      } else {
        launches[i] =
            with_operation(operation, visit_local(cpu::Lowering{graph, chooser}, operation));
      }
      launches[i].may_have_gaps = cpu::operands_that_may_have_gaps(launches[i].ops);
    }
    return launches;
  }

  /// Returns the scratch that our kernel takes for a convolution alone, or 0 if we have none. A
  /// gradient runs alone if the layer's other gradient goes to oneDNN.
  [[nodiscard]] Index own_scratch_bytes(const Graph& graph, const Op& operation) {
    const cpu::ConvChooser chooser{*this, filters_, cpu::Contest::ours_wins};
    const auto* conv = std::get_if<op::Convolution>(&operation);
    if (conv == nullptr ||
        chooser.method_for(chooser.problem_of(graph, *conv)) == cpu::Method::onednn)
      return 0;
    return cpu::convolution_launch(graph, chooser, {{*conv}}, {}).scratch_bytes;
  }

  bool deterministic_;
  FilterCache filters_{*this};
};

const bool cpu_registered = register_backend(
    {.name = "cpu",
     .open = [](const DeviceRequest& request) { return make_cpu_backend(request.deterministic); },
     .priority = 1,
     .present = [] { return true; }});

}  // namespace

std::unique_ptr<Backend> make_cpu_backend(bool deterministic) {
  return std::make_unique<CpuBackend>(deterministic);
}

}  // namespace residua
