#include "train/outcome.h"

#include "base/error.h"
#include "base/signals.h"

namespace residua {

bool note_validation(Progress& progress, const Scores& scores, const std::string& criterion) {
  if (const auto top1 = scores.metrics.find(Metric::top1); top1 != scores.metrics.end())
    progress.best_top1 = std::max(progress.best_top1.value_or(0), top1->second);
  const std::optional<Metric> metric = metric_named(criterion);
  const bool defined = metric && scores.metrics.contains(*metric);
  const BestWeights now{defined ? criterion : "loss",
                        defined ? scores.metrics.at(*metric) : scores.loss, progress.step};
  const double sign = defined && info_of(*metric).higher_is_better ? 1 : -1;
  const bool better = !progress.best || progress.best->criterion != now.criterion ||
                      sign * now.value > sign * progress.best->value;
  progress.validations_since_best = better ? 0 : progress.validations_since_best + 1;
  if (better) progress.best = now;
  return better;
}

void require_learning(const TrainingOutcome& outcome) {
  const Progress& progress = outcome.progress;
  if (!outcome.finished || !progress.skipped_every_step()) return;
  fail(
      "the run learnt nothing: {} of {} steps were skipped, because their gradients overflowed in "
      "fp16.",
      progress.skipped_steps, progress.step,
      Remedy("Start a new run with a lower --loss-scale, or with --precision bf16."));
}

int exit_code_of(const TrainingOutcome& outcome) { return outcome.finished ? 0 : stopped_early; }

}  // namespace residua
