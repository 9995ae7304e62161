// Fits a network's last layer to fixed features in closed form.
//
// Ridge regression gives the weights. One eigendecomposition gives every image's leave-one-out
// prediction for any penalty, so the penalty is chosen without a validation split. Those
// predictions then turn the regression's scores into logits, with one temperature and a bias for
// each output, as Platt scaling does.
#pragma once

#include "objective/objective.h"

namespace residua {

/// Each vector has a row for each image.
struct HeadExamples {
  Index feature_count = 0;
  Index outputs = 0;
  std::vector<float> features = {};
  /// These are the rows of Objective::write_targets().
  std::vector<float> targets = {}, weights = {};
};

struct FittedHead {
  /// This has a row for each output.
  std::vector<float> weight;
  std::vector<float> bias;
};

/// `drift` says how far training will move the features: 0 for not at all, which gives the best
/// head for them as they are, up to 1 for a run that reshapes them.
///
/// The result does not depend on the number of threads. There is none if the features are not
/// finite, or are the same for all images.
[[nodiscard]] std::optional<FittedHead> fit_head(const HeadExamples& examples, Loss loss,
                                                 float drift = 0);

}  // namespace residua
