#pragma once

#include "data/image_set.h"
#include "train/events.h"
#include "train/model_card.h"
#include "train/run_config.h"

// Chooses what the user left open. Options win over the weights' metadata, and that over what
// suits the data. Choices are written back to the config, so that saving it repeats the run.
namespace residua {

/// The model, its classes and its input; for training also the augmentation.
[[nodiscard]] ModelCard choose_card(RunConfig& config, Task task, const Splits& data,
                                    const std::optional<SafetensorsFile>& weights,
                                    const EventSink& sink);

/// The batch size, the length of the run and the optimizer's settings.
void choose_recipe(RunConfig& config, Task task, const Splits& data, const ModelCard& card,
                   Index ranks);

/// Of a training run whose recipe is chosen.
[[nodiscard]] Schedule schedule_of(const RunConfig& config, Index global_batch,
                                   Index steps_per_epoch);

/// Of a training run whose recipe is chosen: --epochs or --steps, whichever ends first.
[[nodiscard]] Index total_steps(const RunConfig& config, Index steps_per_epoch);

}  // namespace residua
