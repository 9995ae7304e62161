#include "backend/open.h"

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda_module.h"
#include "backend/opencl_module.h"
#include "backend/presence.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"

namespace residua {
namespace {

std::unique_ptr<Backend> open_kind(const DeviceRequest& request, const Warn& warn) {
  const CudaRequest cuda{request.deterministic, request.local_rank, warn};
  if (request.described_chip) {
    require_cuda_for_planning(request.kind);
    return open_described_cuda(*request.described_chip, cuda);
  }
  const bool automatic = request.kind == DeviceKind::automatic;
  const DeviceKind kind = automatic ? best_device_present() : request.kind;
  if (kind == DeviceKind::reference) return make_reference_backend();
  try {
    if (kind == DeviceKind::cuda) return open_cuda(cuda);
    if (kind != DeviceKind::cpu)
      return open_opencl(
          {kind == DeviceKind::xpu, request.deterministic, request.local_rank, warn});
  } catch (const Error& error) {
    if (!automatic) fail("--device {}: {}", name_of(kind), error.what());
    warn(fmt::format("RUNNING ON THE CPU although an {} GPU is present: {}",
                     kind == DeviceKind::cuda ? "NVIDIA" : "Intel", error.what()));
  }
  return make_cpu_backend(request.deterministic);
}

}  // namespace

void require_cuda_for_planning(DeviceKind kind) {
  if (kind != DeviceKind::cuda && kind != DeviceKind::automatic)
    fail_usage("--plan-for: only --device cuda has plans. Use that, or leave this out.");
}

DeviceKind best_device_present() {
  if (nvidia_gpu_present()) return DeviceKind::cuda;
  return intel_card_present() ? DeviceKind::xpu : DeviceKind::cpu;
}

std::unique_ptr<Backend> open_backend(const DeviceRequest& request, const Warn& warn) {
  std::unique_ptr<Backend> backend = open_kind(request, warn);
  if (!backend->supports(request.precision)) {
    fail_usage("--precision {}: the {} device, {}, cannot compute in it. Use --precision auto.",
               name_of(request.precision), backend->info().kind, backend->info().name);
  }
  return backend;
}

}  // namespace residua
