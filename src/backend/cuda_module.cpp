#include "backend/cuda_module.h"

#include <array>

#include "backend/nvidia_libraries.h"
#include "base/error.h"
#include "base/modules.h"

namespace residua {
namespace {

/// Returns the versions of CUDA to try, in order. A module needs the libraries of its own version,
/// so 12 comes first if those alone were installed with this package.
std::array<int, 2> cuda_majors() {
  if (find_in_own_wheels("libcublasLt.so.12") && !find_in_own_wheels("libcublasLt.so.13"))
    return {12, 13};
  return {13, 12};
}

/// Calls a function of the first module that works. If neither does, the error gives both reasons.
template <auto function, class... Args>
auto call_module(const Args&... args) {
  std::vector<Problem> problems;
  for (const int major : cuda_majors()) {
    const std::filesystem::path file = module_path(fmt::format("cuda{}", major));
    if (std::error_code ignored; !std::filesystem::exists(file, ignored)) continue;
    try {
      return (load_table<CudaModule>(file, "residua_cuda_module").*function)(args...);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::failure) throw;
      problems.push_back(problem_of(error));
    }
  }
  if (problems.empty())
    fail("this installation has no CUDA module.",
         Remedy("Build one with ./run --with-cuda build."));
  if (problems.front().message() == problems.back().message()) raise_problem(problems.front());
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
