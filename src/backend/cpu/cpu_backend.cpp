#include "backend/cpu/cpu_backend.h"

#include <hwy/highway.h>

#include "backend/cpu/convolution.h"
#include "backend/cpu/lowering.h"
#include "backend/host_backend.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua {
namespace {

class CpuBackend final : public HostBackend {
 public:
  [[nodiscard]] DeviceInfo info() const override {
    return {"cpu",
            cpu_model_name(),
            thread_count(),
            {{"oneDNN", cpu::onednn_version()},
             {"Highway", fmt::format("{}.{}.{} ({})", HWY_MAJOR, HWY_MINOR, HWY_PATCH,
                                     cpu::vector_instruction_set())}}};
  }

  [[nodiscard]] bool supports(Precision precision) const override {
    return precision != Precision::fp64 && precision != Precision::tf32;
  }

  [[nodiscard]] std::vector<Launch> lower(const Graph& graph) override {
    std::vector<Launch> launches = lower_with_collectives(
        graph, [&](const Op& operation) { return visit_local(cpu::Lowering{graph}, operation); });
    cpu::fold_norms(graph, launches);
    return launches;
  }
};

}  // namespace

std::unique_ptr<Backend> make_cpu_backend() { return std::make_unique<CpuBackend>(); }

}  // namespace residua
