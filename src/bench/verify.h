#pragma once

#include "backend/backend.h"
#include "bench/check.h"

namespace residua {

/// Every case of operation_cases(), element by element.
[[nodiscard]] std::vector<Check> verify_operations(Backend& backend, Precision precision);

/// A training step and an inference of a small ResNet that has every kind of block, against the
/// reference back end. It covers what single operations cannot: the arena and the order of work.
[[nodiscard]] std::vector<Check> verify_whole_step(Backend& backend, Precision precision);

struct VerifyOutcome {
  DeviceInfo device;
  Precision precision = Precision::fp32;
  std::vector<Check> checks;
};

[[nodiscard]] VerifyOutcome verify_device(Backend& backend, Precision precision);

}  // namespace residua
