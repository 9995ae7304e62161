#pragma once

#include <filesystem>

#include "backend/registry.h"

namespace residua {

/// The table that libresidua-opencl.so exports.
struct OpenclModule {
  /// The other members are C++, so they are used only if this is the program's own version.
  const char* version;
  std::unique_ptr<Backend> (*open)(const DeviceRequest& request, bool only_intel_gpu);
  Index (*count_gpus)(bool only_intel_gpu);
};

/// Tells, without loading a driver, whether a discrete Intel GPU is there. It leaves out integrated
/// graphics, and cards that a batch system keeps from this process.
[[nodiscard]] bool intel_card_present(const std::filesystem::path& root = "/");

}  // namespace residua
