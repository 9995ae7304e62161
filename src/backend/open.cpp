#include "backend/open.h"

#include <filesystem>

#include "backend/cpu/cpu_backend.h"
#include "backend/reference/reference_backend.h"
#include "base/error.h"

namespace residua {
namespace {

std::unique_ptr<Backend> open_kind(DeviceKind kind,
                                   const std::function<void(const std::string&)>& warn) {
  if (kind == DeviceKind::reference) return make_reference_backend();
  if (kind == DeviceKind::cuda || kind == DeviceKind::opencl) {
    fail("--device {0}: this build has no {0} back end. Use --device cpu.",
         device_names[static_cast<std::size_t>(kind)]);
  }
  std::error_code ignored;
  if (kind == DeviceKind::automatic && std::filesystem::exists("/dev/nvidiactl", ignored)) {
    warn("an NVIDIA GPU is present, but this build has no cuda back end. Running on the CPU.");
  }
  return make_cpu_backend();
}

}  // namespace

std::unique_ptr<Backend> open_backend(const DeviceRequest& request,
                                      const std::function<void(const std::string&)>& warn) {
  std::unique_ptr<Backend> backend = open_kind(request.kind, warn);
  if (!backend->supports(request.precision)) {
    fail_usage("--precision {}: {} ({}) cannot compute in it. Use --precision fp32.",
               name_of(request.precision), backend->info().name, backend->info().kind);
  }
  return backend;
}

}  // namespace residua
