#include "train/outcome.h"

#include "base/error.h"
#include "base/signals.h"

namespace residua {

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
