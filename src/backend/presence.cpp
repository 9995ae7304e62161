#include "backend/presence.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>

#include "base/files.h"

namespace residua {

bool nvidia_gpu_present() {
  std::error_code ignored;
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const bool hidden = visible != nullptr && (*visible == '\0' || *visible == '-');
  // The second is how Windows shows a GPU to its Linux subsystem.
  return !hidden && (std::filesystem::exists("/dev/nvidiactl", ignored) ||
                     std::filesystem::exists("/usr/lib/wsl/lib/libcuda.so.1", ignored));
}

bool intel_card_present(const std::filesystem::path& root) {
  std::error_code ignored;
  for (const auto& node : std::filesystem::directory_iterator(root / "dev/dri", ignored)) {
    const std::string name = node.path().filename();
    if (!name.starts_with("renderD")) continue;
    const std::filesystem::path device = root / "sys/class/drm" / name / "device";
    std::string vendor;
    std::ifstream(device / "vendor") >> vendor;
    // A processor's own graphics always have this PCI address.
    const bool integrated =
        std::filesystem::canonical(device, ignored).filename().string().starts_with("0000:00:02.");
    if (vendor != "0x8086" || integrated) continue;
    // A cgroup refuses with EPERM. EACCES is a missing group, which the user should hear of.
    const Descriptor file(open(node.path().c_str(), O_RDWR | O_CLOEXEC));
    if (file.id() >= 0 || errno != EPERM) return true;
  }
  return false;
}

}  // namespace residua
