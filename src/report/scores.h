// An assessment as JSON, as text and as CSV. These print whichever metrics they are given, by what
// MetricInfo says of each. docs/metrics.md lists the keys and the columns.
#pragma once

#include <string>

#include "base/json_fwd.h"
#include "data/image_set.h"
#include "objective/assessment.h"

namespace residua {

/// Returns a map from each metric's name to its value.
[[nodiscard]] Json metrics_json(const Metrics& metrics);
/// Returns the keys that eval's result and a run's confusion.json share.
[[nodiscard]] Json assessment_fields(const Assessment& assessment);

/// Returns a line or two that lead with the headline, and one more if images were skipped.
[[nodiscard]] std::string scores_rows(const Scores& scores);
/// Returns all that eval says after its heading. Of many classes it shows those that fared worst.
[[nodiscard]] std::string assessment_summary(const Assessment& assessment);

/// Writes a row for each true class, with its totals and then a column for each predicted class.
/// For another task it writes a row for each label or target, with its metrics.
[[nodiscard]] std::string assessment_csv(const Assessment& assessment);
/// Writes a row for each image of the sheet, whose samples are positions in `set`.
[[nodiscard]] std::string image_rows_csv(const ScoreSheet& sheet, const ImageSet& set);

}  // namespace residua
