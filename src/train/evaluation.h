#pragma once

#include "residua/prediction.h"
#include "train/job.h"

namespace residua {

/// Scores each readable image of the loader's set exactly once, over all ranks.
[[nodiscard]] Scores evaluate(Engine& engine, Loader& loader);

/// A prediction for each readable image, in the set's order. Logits are kept only if asked for.
[[nodiscard]] std::vector<Prediction> predict_images(const Job& job, Engine& engine,
                                                     const ImageSet& set, bool keep_logits);

}  // namespace residua
