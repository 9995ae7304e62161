#pragma once

#include <string>

#include "backend/opencl/api.h"
#include "base/index.h"

namespace residua::opencl {

/// A device, or one tile of it.
struct Hardware {
  /// The best first.
  enum class Kind { card, integrated_gpu, other, processor };

  /// Lasts as long as the process.
  cl_device_id id = nullptr;
  Kind kind = Kind::other;
  /// An Intel GPU under Intel's own driver.
  bool intel_gpu = false;
  std::string name, platform, driver;
  /// Its UUID, if it has one.
  std::string identity;
  Index compute_units = 0;
  Index memory_bytes = 0;
  Index largest_buffer_bytes = 0;
  /// Of a sub-buffer's start.
  Index alignment = 0;
  /// For all of our kernels. A power of two.
  Index group_size = 0;
};

/// The one for `local_rank` among the host's best devices, of those that RESIDUA_OPENCL_DEVICE
/// allows.
[[nodiscard]] Hardware choose_hardware(bool intel_gpu, int local_rank);

}  // namespace residua::opencl
