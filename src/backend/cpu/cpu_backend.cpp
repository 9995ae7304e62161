#include "backend/cpu/cpu_backend.h"

#include <hwy/highway.h>

#include "backend/cpu/fused_launch.h"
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
    return lower_with(graph, {*this, filters_, !deterministic_});
  }

  // A layer that timing then gives to oneDNN keeps its input, which this leaves out.
  [[nodiscard]] std::vector<Launch> lower_for_sizing(const Graph& graph) override {
    return lower_with(graph, {*this, filters_});
  }

 private:
  [[nodiscard]] std::vector<Launch> lower_with(const Graph& graph,
                                               const cpu::ConvChooser& chooser) const {
    std::vector<Launch> launches = lower_with_collectives(graph, [&](const Op& operation) {
      return visit_local(cpu::Lowering{graph, chooser}, operation);
    });
    cpu::fuse_around_own_convolutions(graph, chooser, launches);
    cpu::fold_norms(graph, chooser, launches);
    cpu::fuse_pooling(graph, launches);
    std::erase_if(launches, [](const Launch& launch) { return launch.ops.empty(); });
    return launches;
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
