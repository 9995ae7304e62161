#pragma once

#include "base/index.h"

namespace residua {

/// How often to save a checkpoint.
struct Cadence {
  enum class Unit { steps, seconds, epochs };

  Unit unit = Unit::seconds;
  Index count = 600;

  [[nodiscard]] bool due_at_step(Index step) const {
    return unit == Unit::steps && step % count == 0;
  }
  [[nodiscard]] bool due_at_epoch(Index epoch) const {
    return unit == Unit::epochs && epoch % count == 0;
  }
  [[nodiscard]] bool due_after(double seconds) const {
    return unit == Unit::seconds && seconds >= static_cast<double>(count);
  }
};

}  // namespace residua
