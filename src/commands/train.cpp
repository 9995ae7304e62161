#include "base/error.h"
#include "base/signals.h"
#include "commands/commands.h"
#include "report/folds.h"
#include "report/json.h"
#include "report/live/view.h"
#include "report/metrics_files.h"
#include "report/mlperf_log.h"
#include "report/summaries.h"
#include "train/training.h"

namespace residua {
namespace {

int train_folds(const Request& request, const EventSink& sink, const SetupInputs& inputs,
                Output& output) {
  const CrossValidation result = cross_validate(
      request, sink, inputs,
      [&](const CrossValidation& so_far) { output.console().print(fold_heading(so_far)); });
  const std::string json = folds_json(result);
  if (!result.folder.path.empty())
    inputs.world->on_leader([&] { write_result(result.folder.folds_result(), json); });
  output.finish(folds_summary(result), json);
  return result.finished() ? 0 : stopped_early;
}

}  // namespace

int train_and_report(const CommandRun& run, RankSession& ranks, const std::string& advice) {
  const auto& [request, output, listener, inputs] = run;
  World& world = ranks.world();
  LiveView view(request, ranks, output.console());
  MlperfLog mlperf_log(request, world);
  const EventSink sink = view.following(mlperf_log.following(with_metrics_files(listener)));
  if (const auto all_folds = request_for_folds(request, world)) {
    if (request.has("mllog"))
      fail_usage("--mllog describes one run, and --folds makes several.", Remedy("Leave one out."));
    return train_folds(*all_folds, sink, inputs, output);
  }
  RunSetup setup = set_up_training(request, sink, inputs);
  mlperf_log.describe(setup.settings);
  const TrainingOutcome outcome = run_training(setup);
  mlperf_log.finish(outcome);
  const bool learnt_sample =
      !setup.request.has("data") && outcome.finished && !outcome.progress.skipped_every_step();
  output.finish(training_summary(outcome) + (learnt_sample ? advice : ""), training_json(outcome));
  require_learning(outcome);
  return exit_code_of(outcome);
}

}  // namespace residua
