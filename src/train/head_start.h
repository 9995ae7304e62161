// Starts fine-tuning from a last layer that already fits the pretrained features.
//
// A random head sends the body large gradients that say nothing of the task, and a short run ends
// before it has recovered. So one forward pass gathers the features of some training images, and
// objective/head_fit.h solves for the head. That pass normalises by each batch's statistics, as
// training will, and their mean replaces the running statistics of the weights' old data.
#pragma once

#include "objective/head_fit.h"
#include "train/frozen_features.h"

namespace residua {

/// Tells whether the last layer is linear, and small enough to be fitted in seconds.
[[nodiscard]] bool has_fittable_head(const Network& network);

struct HeadStart {
  FittedHead head;
  /// These are the leading, unfrozen part of buffer::statistics.
  std::vector<float> statistics;
  Index images = 0;
};

/// The cache must have been filled. It is collective, and gives nothing if the features allow no
/// fit.
[[nodiscard]] std::optional<HeadStart> fit_new_head(const RunSetup& setup, FeatureCache& cache);

void apply_head_start(const HeadStart& start, Engine& engine);

}  // namespace residua
