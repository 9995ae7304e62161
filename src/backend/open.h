#pragma once

#include <array>
#include <memory>
#include <string_view>

#include "backend/backend.h"

namespace residua {

enum class DeviceKind { automatic, cpu, cuda, opencl, reference };

inline constexpr std::array<std::string_view, 5> device_names{"auto", "cpu", "cuda", "opencl",
                                                              "reference"};

struct DeviceRequest {
  DeviceKind kind = DeviceKind::automatic;
  Precision precision = Precision::fp32;
  /// No kernel is chosen by timing, and none is used whose sums vary.
  bool deterministic = false;
  /// Which of a host's GPUs to take, where a process sees more than its own.
  int local_rank = 0;
};

/// Whether or not it is usable.
[[nodiscard]] bool nvidia_gpu_present();

/// A device asked for by name is never replaced by another. When `auto` passes over a GPU, it
/// gives `warn` the reason.
[[nodiscard]] std::unique_ptr<Backend> open_backend(
    const DeviceRequest& request, const std::function<void(const std::string&)>& warn);

}  // namespace residua
