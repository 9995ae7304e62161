#pragma once

#include "data/image_set.h"
#include "train/programs.h"
#include "train/run_config.h"

// Translates options into what the optim room takes, after choosing those that were left open.
// Only an option that the chosen optimizer or schedule owns may be given a new default here: any
// other would change the recipe of runs that have begun.
namespace residua {

/// `small` tells whether the images are CIFAR's size rather than ImageNet's.
void choose_optimizer(RunConfig& config, bool small);
void choose_schedule(RunConfig& config, bool small, Index global_batch, Index steps_per_epoch);

[[nodiscard]] UpdateSpec update_of(const RunConfig& config, Index steps_per_epoch);
[[nodiscard]] Schedule schedule_of(const RunConfig& config, Index global_batch,
                                   Index steps_per_epoch);
/// Class weights are scaled so that the mean over `training` is 1.
[[nodiscard]] Targets targets_of(const RunConfig& config, const std::optional<ImageSet>& training);

}  // namespace residua
