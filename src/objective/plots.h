// What a report draws of an assessment, thinned so that it stays small for any number of images.
#pragma once

#include "objective/assessment.h"
#include "objective/label_scorer.h"

namespace residua {

// The assessment must already have its metrics and `images_by_class`.
void add_curves(Assessment& assessment, const LabelScorer& scorer);
void add_scatter(Assessment& assessment, const ScoreSheet& sheet);
void add_mistakes(Assessment& assessment, const ScoreSheet& sheet);

}  // namespace residua
