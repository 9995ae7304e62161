#include "backend/cuda_module.h"

#include <dlfcn.h>

#include "backend/nvidia_libraries.h"
#include "base/error.h"
#include "base/modules.h"

namespace residua {
namespace {

/// The module links to cuDNN. If the dynamic loader cannot find cuDNN, we search for it and load it
/// by its path first, which satisfies the module's dependency.
const CudaModule& load_cuda_module(const std::filesystem::path& file, int cuda_major) {
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL) == nullptr) {
    std::ignore = require_nvidia_library(
        {"cuDNN 9", "libcudnn.so.9", fmt::format("nvidia-cudnn-cu{}", cuda_major), "cudnn"});
  }
  return load_table<CudaModule>(file, "residua_cuda_module");
}

/// Calls a function of the module for CUDA 13, or if that fails, of the one for CUDA 12. If neither
/// works, the error gives both reasons.
template <auto function, class... Args>
auto call_module(const Args&... args) {
  std::vector<Problem> problems;
  for (const int major : {13, 12}) {
    const std::filesystem::path file = module_path(fmt::format("cuda{}", major));
    if (std::error_code ignored; !std::filesystem::exists(file, ignored)) continue;
    try {
      return (load_cuda_module(file, major).*function)(args...);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::failure) throw;
      problems.push_back(problem_of(error));
    }
  }
  if (problems.empty())
    fail("this installation has no CUDA module.",
         Remedy("Build one with ./run --with-cuda build."));
  if (problems.size() == 1) raise_problem(problems.front());
  fail("{} Also, {}", problems.front().message(), problems.back().message());
}

/// Tells, without loading the driver, whether a GPU is there.
bool nvidia_gpu_present() {
  std::error_code ignored;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  // The second path is how Windows shows a GPU to its Linux subsystem.
  return !hidden && (std::filesystem::exists("/dev/nvidiactl", ignored) ||
                     std::filesystem::exists("/usr/lib/wsl/lib/libcuda.so.1", ignored));
}

const bool cuda_registered = register_backend(
    {.name = "cuda",
     .open = call_module<&CudaModule::open, DeviceRequest>,
     .is_gpu = true,
     .priority = 3,
     .present = nvidia_gpu_present,
     .count = call_module<&CudaModule::count>,
     .maker = "NVIDIA",
     .usual_fastest_precision = Precision::fp16,
     .has_tf32 = true,
     .decodes_jpeg = true,
     .open_described = call_module<&CudaModule::open_described, std::string, DeviceRequest>,
     .planner = call_module<&CudaModule::planner, std::string>});

}  // namespace
}  // namespace residua
