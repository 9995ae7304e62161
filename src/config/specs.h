// Translates resolved settings into what the optim and graph rooms take. It chooses nothing.
#pragma once

#include <algorithm>

#include "config/settings.h"
#include "data/image_set.h"
#include "optim/optimizer.h"

namespace residua {

[[nodiscard]] Index steps_per_epoch(const RunSettings& settings, Index training_images);
/// Returns the steps of --epochs or --steps, whichever ends first.
[[nodiscard]] Index total_steps(const LengthSettings& length, Index epoch_steps);
/// Returns the share, up to 1, that a run has of the steps in which fine-tuning reshapes a network.
[[nodiscard]] inline double share_of_full_fine_tuning(Index steps) {
  return std::min(static_cast<double>(steps) / 300, 1.0);
}
/// Returns the factor by which --scale-lr multiplies the given learning rates.
[[nodiscard]] double rate_scale(const RunSettings& settings);

[[nodiscard]] Schedule schedule_of(const RunSettings& settings, Index epoch_steps);
[[nodiscard]] UpdateSpec update_of(const RunSettings& settings, Index epoch_steps);
/// Reads --class-weights. Classes' weights are scaled to a mean of 1 over the images of `set`, and
/// those of a regression's targets to a mean of 1.
[[nodiscard]] std::vector<double> class_weights_of(const std::string& given, const ImageSet& set);

}  // namespace residua
