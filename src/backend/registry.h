// The kinds of device. Each back end describes itself in a BackendEntry and registers that from its
// own source file, so code above the seam asks what a device can do and never which one it is.
#pragma once

#include <optional>

#include "backend/backend.h"

namespace residua {

struct DeviceRequest {
  /// No kernel is chosen by timing, and none is used whose sums vary from run to run.
  bool deterministic = false;
  /// Which of the visible GPUs to take, modulo their number.
  int local_rank = 0;
  /// The back end keeps this for what it has to say later.
  Warn warn = [](const std::string& /*text*/) {};
};

struct PlannedWork {
  std::string name;
  /// This is false for a fusion, which only saves time.
  bool needed = true;
  bool has_plan = false;
};

/// Asks a device's library for its execution plans without the device, and runs nothing.
struct Planner {
  DeviceInfo device;
  std::function<bool(Precision)> supports;
  /// The result leaves out work that an earlier call has planned.
  std::function<std::vector<PlannedWork>(const Graph&)> plan;
};

struct BackendEntry {
  /// The value of --device that selects it.
  std::string_view name;
  std::unique_ptr<Backend> (*open)(const DeviceRequest& request);
  bool is_gpu = false;
  /// `auto` takes the back end of the highest priority whose hardware is `present`, whether or not
  /// it is usable. One without `present` is taken only by name.
  int priority = 0;
  bool (*present)() = nullptr;
  /// Counts the GPUs that ranks on this host can choose from. It starts the driver, and throws if
  /// that fails.
  Index (*count)() = nullptr;
  std::string_view maker = {};
  /// These hold for the kind as a whole, for choices that are made before a device is open.
  Precision usual_fastest_precision = Precision::fp32;
  bool has_tf32 = false;
  bool decodes_jpeg = false;
  /// For --plan-for, a back end may compile for a chip that is only described, such as "sm_90".
  std::unique_ptr<Backend> (*open_described)(const std::string& chip,
                                             const DeviceRequest& request) = nullptr;
  Planner (*planner)(const std::string& chip) = nullptr;
};

/// Call this in the initializer of a constant at namespace scope. It returns true.
bool register_backend(const BackendEntry& entry);

inline constexpr std::string_view automatic_device = "auto";

/// Lists the values of --device, starting with `auto`.
[[nodiscard]] std::vector<std::string_view> device_names();
/// `name` must be one of device_names(). For `auto`, the result depends on this host's hardware.
[[nodiscard]] const BackendEntry& backend_named(std::string_view name);
/// Returns the kind of GPU to try when one is demanded but none is in sight.
[[nodiscard]] const BackendEntry& preferred_gpu();
/// Returns the back end that serves --plan-for. It is a usage error if `name` is another one.
[[nodiscard]] const BackendEntry& planning_backend(std::string_view name);

/// Counts this host's GPUs of the kind that `name` selects, or returns 0 if none is usable. The
/// driver starts in a forked process, so this one must not have started a thread yet.
[[nodiscard]] Index count_usable_gpus(std::string_view name);

/// A device that is asked for by name is never replaced by another. When `auto` has to pass over a
/// GPU, it gives the reason to `request.warn` and takes the CPU.
[[nodiscard]] std::unique_ptr<Backend> open_backend(std::string_view name,
                                                    const DeviceRequest& request);

}  // namespace residua
