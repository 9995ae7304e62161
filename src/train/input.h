#pragma once

#include "data/image/preprocessing.h"
#include "data/image_set.h"
#include "data/notices.h"
#include "train/events.h"
#include "train/run_config.h"

// Translates options into what the data room takes.
namespace residua {

[[nodiscard]] Notices notices_to(const EventSink& sink);

/// The splits that the task uses, from --data and --val-data.
[[nodiscard]] Splits open_data(const RunConfig& config, Task task, const EventSink& sink);

/// Each lays the options that are set over `base`.
[[nodiscard]] DecodeOptions decoding_of(const RunConfig& config, DecodeOptions base = {});
[[nodiscard]] Preprocessing preprocessing_of(const RunConfig& config, Preprocessing base);

/// `config.augment` must be chosen. An option that would have no effect is a usage error.
[[nodiscard]] Augmentation augmentation_of(const RunConfig& config);

}  // namespace residua
