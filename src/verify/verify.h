#pragma once

#include <optional>

#include "backend/audit/check.h"
#include "backend/registry.h"

namespace residua {

/// Every case of operation_cases(), element by element.
[[nodiscard]] std::vector<Check> verify_operations(Backend& backend, Precision precision);

/// A training step and an inference of a small ResNet that has every kind of block, against the
/// reference back end. It covers what single operations cannot: the arena and the order of work.
[[nodiscard]] std::vector<Check> verify_whole_step(Backend& backend, Precision precision);

/// Inverses and eigenvectors, as K-FAC needs them. None if the device's solver is not installed.
[[nodiscard]] std::vector<Check> verify_solver(Backend& backend);

struct VerifyOutcome {
  DeviceInfo device;
  /// Empty if plans were built in several.
  std::optional<Precision> precision;
  std::vector<Check> checks;
  /// False if plans were only built. Then `fusions` says which of those have one.
  bool executed = true;
  std::vector<PlannedWork> fusions = {};
};

[[nodiscard]] VerifyOutcome verify_device(Backend& backend, Precision precision);

/// Checks that every layer of every built-in model has a plan, in `precision` or else in each that
/// the chip has.
[[nodiscard]] VerifyOutcome verify_plans(const Planner& planner,
                                         std::optional<Precision> precision);

}  // namespace residua
