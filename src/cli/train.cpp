#include "base/error.h"
#include "base/signals.h"
#include "cli/command.h"
#include "report/folds.h"
#include "report/json.h"
#include "report/live/view.h"
#include "report/metrics_files.h"
#include "report/mlperf_log.h"
#include "report/summaries.h"
#include "train/training.h"

namespace residua::cli {
namespace {

constexpr const char* what_to_try_next = R"(
Next, try (from a checkout, write ./run for residua):
  residua predict --weights WEIGHTS picture.png   classify an image with the weights above
  residua train --data FOLDER                     train on FOLDER/train/CLASS/*.jpg
  residua bench --model resnet50                  measure this machine
)";

int train_folds(const Request& request, const EventSink& sink, World& world, Output& output) {
  const CrossValidation result = cross_validate(
      request, sink, world,
      [&](const CrossValidation& so_far) { output.console().print(fold_heading(so_far)); });
  const std::string json = folds_json(result);
  if (!result.folder.path.empty())
    world.on_leader([&] { write_result(result.folder.folds_result(), json); });
  output.finish(folds_summary(result), json);
  return result.finished() ? 0 : stopped_early;
}

}  // namespace

int train_command(const Invocation& invocation) {
  World& world = invocation.ranks->world();
  Output output(invocation.request, world);
  LiveView view(invocation.request, *invocation.ranks, output.console());
  MlperfLog mlperf_log(invocation.request, world);
  const EventSink sink =
      view.following(mlperf_log.following(with_metrics_files(output.console().sink())));
  if (const auto all_folds = request_for_folds(invocation.request, world)) {
    if (invocation.request.has("mllog"))
      fail_usage("--mllog describes one run, and --folds makes several.", Remedy("Leave one out."));
    return train_folds(*all_folds, sink, world, output);
  }
  RunSetup setup = set_up_training(invocation.request, sink, {.world = &world});
  mlperf_log.describe(setup.settings);
  const TrainingOutcome outcome = run_training(setup);
  mlperf_log.finish(outcome);
  output.finish(training_summary(outcome) + (setup.request.has("data") || !outcome.finished ||
                                                     outcome.progress.skipped_every_step()
                                                 ? ""
                                                 : what_to_try_next),
                training_json(outcome));
  require_learning(outcome);
  return exit_code_of(outcome);
}

}  // namespace residua::cli
