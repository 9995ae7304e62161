#include "backend/cuda/nvidia/libraries.h"

#include <cudnn_graph.h>
#include <dlfcn.h>

#include "base/error.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

using Declared = residua::cuda::NcclApi;
static_assert(sizeof(ncclUniqueId) == sizeof(Declared::UniqueId));
static_assert(ncclInProgress == Declared::in_progress);
static_assert(ncclSum == Declared::sum && ncclAvg == Declared::mean);
static_assert(ncclFloat16 == Declared::f16 && ncclFloat32 == Declared::f32);
static_assert(ncclFloat64 == Declared::f64 && ncclBfloat16 == Declared::bf16);
#endif

namespace residua::cuda {
namespace {

std::string dotted(int cuda_version) {
  return fmt::format("{}.{}", cuda_version / 1000, cuda_version / 10 % 100);
}

std::string cudnn_version() {
  const std::size_t version = cudnnGetVersion();
  return fmt::format("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

int driver_version() {
  int version = 0;
  cudaDriverGetVersion(&version);
  return version;
}

std::filesystem::path cudnn_folder() {
  Dl_info library{};
  require(dladdr(find_symbol(cudnn_library(), "cudnnGetVersion"), &library) != 0,
          "cuDNN is loaded");
  return std::filesystem::path(library.dli_fname).parent_path();
}

/// Takes the copy that the process has, or else the one that pip has put beside Residua: that was
/// chosen for this environment, and a PyTorch that is imported later gets whichever was loaded. The
/// last dlopen() is made from within the module, whose RUNPATH holds the toolkit that built it.
void* open_nearest(const std::string& file) {
  constexpr int flags = RTLD_NOW | RTLD_LOCAL;
  if (void* loaded = dlopen(file.c_str(), flags | RTLD_NOLOAD)) return loaded;
  return dlopen(find_in_own_wheels(file).value_or(file).c_str(), flags);
}

void load_cudnn() {
  // Parts of two versions must not be mixed, so those beside the main library come first.
  for (const char* part :
       {"graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"}) {
    const std::string file = fmt::format("libcudnn_{}.so.9", part);
    std::ignore =
        require_nvidia_library({"all of cuDNN 9",
                                file,
                                fmt::format("--force-reinstall nvidia-cudnn-cu{}", cuda_major),
                                "cudnn",
                                {cudnn_folder()}});
  }
  // A cuDNN for CUDA 12 has the same name as one for 13, and each wants its own cuBLASLt.
  const auto major = static_cast<int>(cudnnGetCudartVersion() / 1000);
  std::ignore = open_library({"cuBLASLt", fmt::format("libcublasLt.so.{}", major),
                              toolkit_wheel("cublas", major), "libcublas"},
                             "cuDNN");
  // Without NVRTC, cuDNN only leaves out the engines that it compiles at run time.
  const std::string nvrtc = fmt::format("libnvrtc.so.{}", major);
  if (open_nearest(nvrtc) == nullptr)
    std::ignore =
        find_nvidia_library({.name = "NVRTC", .file = nvrtc, .later_folders = {cudnn_folder()}});
}

}  // namespace

// From CUDA 13 on, the names of the toolkit's wheels no longer end in the version.
std::string toolkit_wheel(const char* name, int major) {
  return fmt::format("nvidia-{}{}", name, major == 12 ? "-cu12" : "");
}

void* cudnn_library() {
  static void* const handle = [] {
    const NvidiaLibrary library{"cuDNN 9", "libcudnn.so.9",
                                fmt::format("nvidia-cudnn-cu{}", cuda_major), "cudnn"};
    void* found = open_nearest(library.file);
    return found != nullptr ? found : require_nvidia_library(library);
  }();
  return handle;
}

void* open_library(NvidiaLibrary library, const std::string& needed_for) {
  if (void* handle = open_nearest(library.file)) return handle;
  library.later_folders = {cudnn_folder()};
  return require_nvidia_library(library, needed_for);
}

void prepare_cudnn(int capability) {
  load_cudnn();
  if (capability >= 75) return;
  if (cuda_major > 12) {
    fail("sm_{} is older than CUDA {} allows.", capability, cuda_major,
         Remedy("Build the module with ./run --with-cuda=12 build."));
  }
  if (cudnnGetVersion() >= 91100) {
    fail("cuDNN {} in {} is too new for sm_{}, whose kernels were dropped in 9.11.",
         cudnn_version(), cudnn_folder().string(), capability,
         Remedy("Get an older one with pip install 'nvidia-cudnn-cu12<9.11'. Unless pip installed "
                "Residua too, put it first on LD_LIBRARY_PATH."));
  }
}

void require_driver() {
  const int driver = driver_version();
  if (driver == 0) fail("there is no NVIDIA driver.", Remedy("Check it with nvidia-smi."));
  if (driver / 1000 >= cuda_major) return;
  fail("the NVIDIA driver is for CUDA {}, which is too old for this module's CUDA {}.",
       dotted(driver), cuda_major,
       Remedy("{}", driver / 1000 == 12 ? "Build one for it with ./run --with-cuda=12 build."
                                        : "Have it updated to version 525 or later."));
}

NcclApi load_nccl() {
  void* library =
      open_library({"NCCL", "libnccl.so.2", fmt::format("nvidia-nccl-cu{}", cuda_major), "nccl"},
                   "an exchange between GPUs");
  NcclApi api{};
  find_symbol(library, "ncclGetVersion", api.get_version);
  find_symbol(library, "ncclGetErrorString", api.error_text);
  find_symbol(library, "ncclGetUniqueId", api.get_unique_id);
  find_symbol(library, "ncclCommInitRank", api.init_rank);
  find_symbol(library, "ncclAllReduce", api.all_reduce);
  find_symbol(library, "ncclCommDestroy", api.destroy);
  find_symbol(library, "ncclCommGetAsyncError", api.get_async_error);
  find_symbol(library, "ncclGetLastError", api.last_error);
  find_symbol(library, "ncclCommAbort", api.abort);
  return api;
}

std::map<std::string, std::string> library_versions() {
  std::map<std::string, std::string> versions{{"CUDA", dotted(CUDART_VERSION)},
                                              {"cuDNN", cudnn_version()}};
  if (const int driver = driver_version(); driver > 0) versions["driver for CUDA"] = dotted(driver);
  return versions;
}

}  // namespace residua::cuda
