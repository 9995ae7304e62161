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
  // of them keeps the most activations, since it recomputes none. A layer that stays ours may need
  // more while it runs, though, so each slot also gets room for what our kernel would use there.
  [[nodiscard]] std::vector<Launch> lower_for_sizing(const Graph& graph) override {
    if (deterministic_) return lower(graph);
    std::vector<Launch> bound = lower_with(graph, cpu::Contest::onednn_wins);
    const std::vector<Launch> ours = lower_with(graph, cpu::Contest::ours_wins);
    std::set<TensorId> stored;
    for (std::size_t i = 0; i < bound.size(); ++i) {
      Launch& launch = bound[i];
      launch.scratch_bytes = std::max(
          {launch.scratch_bytes, ours[i].scratch_bytes, own_scratch_bytes(graph, graph.ops()[i])});
      // A tensor that exists by now is kept alive, and any other counts as scratch.
      for (const auto* operands : {&ours[i].operands.reads, &ours[i].operands.writes}) {
        for (const TensorId id : *operands) {
          if (stored.contains(id)) {
            launch.operands.reads.push_back(id);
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
    std::vector<Launch> launches = lower_with_collectives(graph, [&](const Op& operation) {
      return visit_local(cpu::Lowering{graph, chooser}, operation);
    });
    if (graph.precision() != Precision::fp32) return launches;
    cpu::fuse_own_convolutions(graph, chooser, launches);
    cpu::fuse_onednn_epilogues(graph, chooser, launches);
    cpu::fuse_pooling(graph, launches);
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
    return cpu::fused_launch(graph, chooser, {{*conv}}).scratch_bytes;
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
