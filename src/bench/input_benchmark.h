#pragma once

#include "config/settings.h"
#include "engine/events.h"

namespace residua {

struct RunSetup;

struct InputOutcome {
  RunSummary run;
  Decoder decoder = Decoder::cpu;
  Index steps = 0;
  /// Those of the timed steps that could be read.
  Index images = 0;
  Index skipped_images = 0;
  double seconds = 0;
  Index peak_resident_bytes = 0;

  [[nodiscard]] double images_per_second() const { return static_cast<double>(images) / seconds; }
};

/// Times the training input as a GPU would get it: with every core reading and decoding ahead.
[[nodiscard]] InputOutcome time_input(const RunSetup& setup);

}  // namespace residua
