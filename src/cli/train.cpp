#include "cli/command.h"
#include "report/json.h"
#include "report/live/view.h"
#include "report/metrics_files.h"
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

}  // namespace

int train_command(const Invocation& invocation) {
  World& world = invocation.ranks->world();
  Output output(invocation.request, world);
  LiveView view(invocation.request, *invocation.ranks, output.console());
  RunSetup setup = set_up_training(invocation.request,
                                   view.following(with_metrics_files(output.console().sink())),
                                   {.world = &world});
  const TrainingOutcome outcome = run_training(setup);
  output.finish(training_summary(outcome) + (setup.request.has("data") || !outcome.finished ||
                                                     outcome.progress.skipped_every_step()
                                                 ? ""
                                                 : what_to_try_next),
                training_json(outcome));
  require_learning(outcome);
  return exit_code_of(outcome);
}

}  // namespace residua::cli
