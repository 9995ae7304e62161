#include "backend/opencl_module.h"

#include <fcntl.h>

#include <cerrno>
#include <fstream>

#include "base/error.h"
#include "base/files.h"
#include "base/modules.h"

namespace residua {
namespace {

const OpenclModule& opencl_module() {
  const std::filesystem::path file = module_path("opencl");
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    fail("this installation has no OpenCL module.",
         Remedy("Build it where CMake finds OpenCL and CLBlast."));
  }
  return load_table<OpenclModule>(file, "residua_opencl_module");
}

template <bool only_intel_gpu>
std::unique_ptr<Backend> open_opencl(const DeviceRequest& request) {
  return opencl_module().open(request, only_intel_gpu);
}

template <bool only_intel_gpu>
Index count_opencl_gpus() {
  return opencl_module().count_gpus(only_intel_gpu);
}

// `auto` never takes other OpenCL devices, since the CPU back end may well be faster.
const bool opencl_registered = register_backend({.name = "opencl",
                                                 .open = open_opencl<false>,
                                                 .is_gpu = true,
                                                 .count = count_opencl_gpus<false>});
const bool xpu_registered = register_backend({.name = "xpu",
                                              .open = open_opencl<true>,
                                              .is_gpu = true,
                                              .priority = 2,
                                              .present = [] { return intel_card_present(); },
                                              .count = count_opencl_gpus<true>,
                                              .maker = "Intel",
                                              .usual_fastest_precision = Precision::bf16});

}  // namespace

bool intel_card_present(const std::filesystem::path& root) {
  std::error_code ignored;
  for (const auto& node : std::filesystem::directory_iterator(root / "dev/dri", ignored)) {
    const std::string name = node.path().filename();
    if (!name.starts_with("renderD")) continue;
    const std::filesystem::path device = root / "sys/class/drm" / name / "device";
    std::string vendor;
    std::ifstream(device / "vendor") >> vendor;
    // Integrated graphics always have this PCI address.
    const bool integrated =
        std::filesystem::canonical(device, ignored).filename().string().starts_with("0000:00:02.");
    if (vendor != "0x8086" || integrated) continue;
    // A batch system's cgroup refuses with EPERM. EACCES means that the user lacks a group; the
    // card then counts as present, so that the user gets a warning.
    const Descriptor file(open(node.path().c_str(), O_RDWR | O_CLOEXEC));
    if (file.id() >= 0 || errno != EPERM) return true;
  }
  return false;
}

}  // namespace residua
