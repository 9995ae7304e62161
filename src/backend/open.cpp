#include "backend/open.h"

#include <cstdlib>
#include <filesystem>

#include "backend/cpu/cpu_backend.h"
#include "backend/cuda_module.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"

namespace residua {

bool nvidia_gpu_present() {
  std::error_code ignored;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  // The second is how Windows shows a GPU to its Linux subsystem.
  return !hidden && (std::filesystem::exists("/dev/nvidiactl", ignored) ||
                     std::filesystem::exists("/usr/lib/wsl/lib/libcuda.so.1", ignored));
}

namespace {

std::unique_ptr<Backend> open_kind(const DeviceRequest& request,
                                   const std::function<void(const std::string&)>& warn) {
  if (request.kind == DeviceKind::reference) return make_reference_backend();
  if (request.kind == DeviceKind::opencl) {
    fail("--device opencl: this version has no OpenCL back end. Use --device cpu.");
  }
  if (request.kind == DeviceKind::cuda ||
      (request.kind == DeviceKind::automatic && nvidia_gpu_present())) {
    try {
      return open_cuda(request.deterministic, request.local_rank);
    } catch (const Error& error) {
      if (request.kind == DeviceKind::cuda) fail("--device cuda: {}", error.what());
      warn(fmt::format("RUNNING ON THE CPU although an NVIDIA GPU is present: {}", error.what()));
    }
  }
  return make_cpu_backend(request.deterministic);
}

}  // namespace

std::unique_ptr<Backend> open_backend(const DeviceRequest& request,
                                      const std::function<void(const std::string&)>& warn) {
  std::unique_ptr<Backend> backend = open_kind(request, warn);
  if (!backend->supports(request.precision)) {
    fail_usage("--precision {}: {} ({}) cannot compute in it. Use --precision fp32.",
               name_of(request.precision), backend->info().name, backend->info().kind);
  }
  return backend;
}

}  // namespace residua
