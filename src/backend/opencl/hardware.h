#pragma once

#include <string>

#include "backend/opencl/api.h"
#include "base/index.h"

namespace residua::opencl {

/// Describes an OpenCL device, or one tile of a GPU that has several.
struct Hardware {
  /// The kinds are in order of preference.
  enum class Kind { card, integrated_gpu, other, processor };

  /// The handle is valid for the life of the process.
  cl_device_id id = nullptr;
  Kind kind = Kind::other;
  /// This is true for an Intel GPU under Intel's own driver.
  bool intel_gpu = false;
  std::string name, platform, driver;
  /// This is the device's UUID, or empty if it has none.
  std::string identity;
  Index compute_units = 0;
  Index memory_bytes = 0;
  Index largest_buffer_bytes = 0;
  /// A sub-buffer must start at a multiple of this many bytes.
  Index alignment = 0;
  /// All of our kernels use this work-group size, which is a power of two.
  Index group_size = 0;
};

/// Returns the device for `local_rank` among the host's devices of the best kind.
/// RESIDUA_OPENCL_DEVICE narrows the choice by name.
[[nodiscard]] Hardware choose_hardware(bool intel_gpu, int local_rank);

}  // namespace residua::opencl
