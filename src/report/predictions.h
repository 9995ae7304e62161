// The result of predict, for people, as JSON and as CSV.
#pragma once

#include "engine/events.h"
#include "residua/prediction.h"

namespace residua {

struct PredictOutcome {
  RunSummary run;
  /// These are the names of the classes or targets.
  std::vector<std::string> names;
  std::vector<Prediction> predictions;
  Index skipped_images = 0;
  /// Under --saliency, these are each prediction's pictures.
  std::vector<std::vector<std::filesystem::path>> saliency = {};
};

/// Returns a line for each image, with tabs between its path and each name and number.
[[nodiscard]] std::string predict_summary(const PredictOutcome& outcome);
[[nodiscard]] std::string predict_json(const PredictOutcome& outcome);
[[nodiscard]] std::string predict_csv(const PredictOutcome& outcome);

}  // namespace residua
