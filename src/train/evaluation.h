#pragma once

#include "engine/loop.h"
#include "residua/prediction.h"
#include "train/setup.h"

namespace residua {

/// Scores each readable image of the loader's set exactly once, over all ranks, and counts it in
/// `confusion` unless that is null. `source`, if given, is asked for the loader's batches.
[[nodiscard]] Scores evaluate(Engine& engine, Loader& loader, const EventSink& sink,
                              Confusion* confusion = nullptr, const BatchSource& source = {});

/// Returns a prediction for each readable image, in the set's order.
[[nodiscard]] std::vector<Prediction> predict_images(const RunSetup& setup, Engine& engine,
                                                     const ImageSet& set, bool keep_logits);

}  // namespace residua
