#include "base/error.h"
#include "commands/commands.h"
#include "report/json.h"
#include "report/rows.h"
#include "report/scores.h"
#include "train/evaluation.h"

namespace residua {

void eval_and_report(const CommandRun& run) {
  Output& output = run.output;
  RunSetup setup = set_up_run(run.request, run.sink, run.inputs);
  if (setup.request.has("csv") && setup.card.objective.task == Task::classify &&
      std::ssize(setup.card.classes) > Confusion::most_classes_shown) {
    fail_usage(for_option("csv"), "a confusion matrix may have {} classes, and this model has {}.",
               Confusion::most_classes_shown, setup.card.classes.size(),
               Remedy("Use --json for each class's accuracy."));
  }
  output.console().print(run_heading(setup.summary()));
  const auto [sheet, assessment] = evaluate_in_full(setup);
  if (const std::string& file = setup.settings.output.predictions; !file.empty())
    setup.world->on_leader([&, &rows = sheet] {
      write_result(file, image_rows_csv(rows, setup.data.validation.value()));
    });
  output.finish(assessment_summary(assessment), eval_json(setup.summary(), assessment),
                setup.request.has("csv") ? assessment_csv(assessment) : "");
}

}  // namespace residua
