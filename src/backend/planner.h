#pragma once

#include "backend/backend.h"

namespace residua {

struct PlannedWork {
  std::string name;
  /// False for a fusion, which only saves time.
  bool needed = true;
  bool has_plan = false;
};

/// Builds a device's library plans without the device, and runs nothing.
struct Planner {
  DeviceInfo device;
  std::function<bool(Precision)> supports;
  /// Leaves out work that an earlier call has planned.
  std::function<std::vector<PlannedWork>(const Graph&)> plan;
};

}  // namespace residua
