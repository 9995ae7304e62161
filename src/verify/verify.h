// The checks of `residua verify`: single operations, the solver and a whole step on a device, or
// with no device, that its library has a plan for every layer.
#pragma once

#include <optional>

#include "backend/audit/check.h"
#include "backend/registry.h"

namespace residua {

/// Checks every case of operation_cases(), element by element.
[[nodiscard]] std::vector<Check> verify_operations(Backend& backend, Precision precision);

/// Compares a training step and an inference with the reference back end's, on two small networks
/// that have every kind of block. It covers what single operations cannot: the arena and the order
/// of work.
[[nodiscard]] std::vector<Check> verify_whole_step(Backend& backend, Precision precision);

struct VerifyOutcome {
  DeviceInfo device;
  /// This is empty if plans were built in several precisions.
  std::optional<Precision> precision;
  std::vector<Check> checks;
  /// This is false if plans were only built and never run. `fusions` then says which of the
  /// optional fusions have a plan.
  bool executed = true;
  std::vector<PlannedWork> fusions = {};
};

[[nodiscard]] VerifyOutcome verify_device(Backend& backend, Precision precision);

/// Checks that every layer of every built-in model has a plan, in `precision` or else in each that
/// the chip has.
[[nodiscard]] VerifyOutcome verify_plans(const Planner& planner,
                                         std::optional<Precision> precision);

}  // namespace residua
