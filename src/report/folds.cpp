#include "report/folds.h"

#include "base/json.h"
#include "report/documents.h"
#include "report/json.h"
#include "report/rows.h"
#include "report/scores.h"

namespace residua {

std::string fold_heading(const CrossValidation& so_far) {
  return (so_far.runs.empty() ? "" : "\n") +
         row("fold", fmt::format("{} of {}", so_far.runs.size() + 1, so_far.folds));
}

std::string folds_summary(const CrossValidation& result) {
  const std::vector<Scores> scores = result.scores();
  if (!result.finished()) {
    const std::string done =
        fmt::format("with {} of {} folds finished", scores.size(), result.folds);
    if (result.folder.path.empty()) return "\n" + row("stopped", done);
    return "\n" +
           row("stopped", fmt::format("{}, and saved. To go on, repeat the command with --out {}",
                                      done, result.folder.path.string()));
  }
  std::vector<Cells> rows{{"metric", "mean", "std"}};
  for (Index fold = 1; fold <= result.folds; ++fold)
    rows[0].push_back(fmt::format("fold {}", fold));
  const std::map<Metric, Spread> spreads = spread_over(scores);
  for (const Metric metric :
       metrics_of(result.runs.front().run.task, result.runs.front().run.classes)) {
    // A metric that some fold leaves undefined has no mean.
    const bool whole = spreads.contains(metric);
    Cells cells{std::string(info_of(metric).title),
                whole ? format_metric(metric, spreads.at(metric).mean) : "-",
                whole ? format_metric(metric, spreads.at(metric).deviation) : "-"};
    for (const Scores& fold : scores)
      cells.push_back(fold.metrics.contains(metric) ? format_metric(metric, fold.metrics.at(metric))
                                                    : "-");
    rows.insert(metric == scores.front().headline ? rows.begin() + 1 : rows.end(),
                std::move(cells));
  }
  return "\nEach fold's last weights, on the images that it held out:\n" +
         text_table(rows, "<" + std::string(result.folds + 2, '>')) +
         (result.folder.path.empty() ? ""
                                     : "\n" + row("result", result.folder.folds_result().string()));
}

std::string folds_json(const CrossValidation& result) {
  Json json = document("train", result.runs.front().run);
  Metrics means;
  Metrics deviations;
  for (const auto& [metric, spread] :
       spread_over(result.finished() ? result.scores() : std::vector<Scores>())) {
    means[metric] = spread.mean;
    deviations[metric] = spread.deviation;
  }
  json.update(Json{{"finished", result.finished()},
                   {"out", null_if_empty(result.folder.path.string())},
                   {"metrics", metrics_json(means)},
                   {"metrics_std", metrics_json(deviations)},
                   {"folds", Json::array()}});
  for (const TrainingOutcome& run : result.runs) {
    Json fold{{"fold", json["folds"].size() + 1}};
    fold.update(training_fields(run));
    json["folds"].push_back(std::move(fold));
  }
  return text_of(json);
}

}  // namespace residua
