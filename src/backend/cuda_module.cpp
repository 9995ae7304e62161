#include "backend/cuda_module.h"

#include <dlfcn.h>

#include "backend/nvidia_libraries.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/text.h"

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

/// Tries the module for CUDA 13 and then that for 12. If neither works, the error says why.
template <class Use>
auto with_first_working_module(const Use& use) {
  std::vector<std::string> reasons;
  for (const int major : {13, 12}) {
    const std::filesystem::path file = module_path(fmt::format("cuda{}", major));
    if (std::error_code ignored; !std::filesystem::exists(file, ignored)) continue;
    try {
      return use(load_cuda_module(file, major));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::failure) throw;
      reasons.emplace_back(error.what());
    }
  }
  if (reasons.empty())
    fail("this installation has no CUDA module.",
         Remedy("Build one with ./run --with-cuda build."));
  fail("{}", join(reasons, " Also, "));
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

const bool cuda_registered =
    register_backend({.name = "cuda",
                      .open =
                          [](const DeviceRequest& request) {
                            return with_first_working_module(
                                [&](const CudaModule& cuda) { return cuda.open(request); });
                          },
                      .is_gpu = true,
                      .priority = 3,
                      .present = nvidia_gpu_present,
                      .maker = "NVIDIA",
                      .usual_fastest_precision = Precision::fp16,
                      .has_tf32 = true,
                      .decodes_jpeg = true,
                      .open_described =
                          [](const std::string& chip, const DeviceRequest& request) {
                            return with_first_working_module([&](const CudaModule& cuda) {
                              return cuda.open_described(chip, request);
                            });
                          },
                      .planner =
                          [](const std::string& chip) {
                            return with_first_working_module(
                                [&](const CudaModule& cuda) { return cuda.planner(chip); });
                          }});

}  // namespace
}  // namespace residua
