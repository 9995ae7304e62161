#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "backend/backend.h"

namespace residua {

enum class DeviceKind { automatic, cpu, cuda, opencl, xpu, reference };

inline constexpr std::array<std::string_view, 6> device_names{"auto",   "cpu", "cuda",
                                                              "opencl", "xpu", "reference"};

constexpr std::string_view name_of(DeviceKind kind) {
  return device_names[static_cast<std::size_t>(kind)];
}

struct DeviceRequest {
  DeviceKind kind = DeviceKind::automatic;
  Precision precision = Precision::fp32;
  /// No kernel is chosen by timing, and none is used whose sums vary.
  bool deterministic = false;
  /// Which of a host's GPUs to take, where a process sees more than its own.
  int local_rank = 0;
  /// An NVIDIA chip such as "sm_90", to compile for in place of a device. Nothing can run then.
  std::optional<std::string> described_chip = {};
};

/// What `auto` tries: an NVIDIA GPU or else an Intel card, usable or not, or else the CPU. Other
/// OpenCL devices are never taken unasked, since our CPU back end may well be faster.
[[nodiscard]] DeviceKind best_device_present();

/// A usage error for any device whose chips --plan-for cannot describe.
void require_cuda_for_planning(DeviceKind kind);

/// A device asked for by name is never replaced by another. When `auto` passes over a GPU, it
/// gives `warn` the reason. The back end keeps `warn` for what it has to say later.
[[nodiscard]] std::unique_ptr<Backend> open_backend(const DeviceRequest& request, const Warn& warn);

}  // namespace residua
