#pragma once

#include "telemetry/readings.h"

// gpustat's lines and JSON.
namespace residua::compat {

struct GpustatLayout {
  bool colour = false;
  bool header = true;
  bool processes = true;
  bool user = false;
  bool command = false;
  bool full_command = false;
  bool pid = false;
  bool fan = false;
  bool encoder = false;
  bool decoder = false;
  bool power = false;
  bool power_limit = false;
  /// By default the longest name's.
  std::optional<Index> name_width;
};

[[nodiscard]] std::string gpustat_lines(const NodeReading& node, const GpustatLayout& layout);
[[nodiscard]] std::string gpustat_json(const NodeReading& node);

}  // namespace residua::compat
