#pragma once

#include "data/image_set.h"
#include "train/events.h"
#include "train/model_card.h"
#include "train/run_config.h"

// Chooses what the user left open. Options win over the weights' metadata, and that over what
// suits the data. Choices are written back to the config, so that saving it repeats the run.
namespace residua {

/// Leaves a precision that the device has in `config`, where the user named none.
void choose_precision(RunConfig& config, Task task, const Backend& backend);

/// The model, its classes and its input; for training also the augmentation.
[[nodiscard]] ModelCard choose_card(RunConfig& config, Task task, const Splits& data,
                                    const std::optional<SafetensorsFile>& weights,
                                    const EventSink& sink);

/// For training from weights: whether their last layer must be replaced. If so, the card gets the
/// new classes.
[[nodiscard]] bool choose_head(const RunConfig& config, const Splits& data, ModelCard& card);

/// The batch size, the length of the run, the optimizer and the schedule.
void choose_recipe(RunConfig& config, Task task, const Splits& data, const ModelCard& card,
                   Index ranks);

}  // namespace residua
