#include "base/error.h"
#include "cli/command.h"
#include "report/csv.h"
#include "report/json.h"
#include "report/summaries.h"
#include "train/evaluation.h"

namespace residua::cli {

int eval_command(const Invocation& invocation) {
  Output output(invocation.config, *invocation.world);
  Job job = prepare_job(invocation.config, Task::eval, output.console().sink(),
                        {.world = invocation.world});
  if (job.config.csv && std::ssize(job.card.classes) > Confusion::most_classes_shown) {
    fail_usage(
        "--csv: a confusion matrix may have {} classes, and this model has {}. Use --json for each "
        "class's accuracy.",
        Confusion::most_classes_shown, job.card.classes.size());
  }
  output.console().print(run_heading(job.summary()));
  Engine engine = job.make_engine({Pass::inference});
  Loader loader = job.make_loader(job.data.validation.value(), /*training=*/false);
  Confusion confusion{job.card.classes};
  const Scores scores = evaluate(engine, loader, job.sink, &confusion);
  output.finish(confusion_summary(confusion) + eval_summary(scores),
                eval_json(job.summary(), scores, confusion),
                job.config.csv ? confusion_csv(confusion) : "");
  return 0;
}

}  // namespace residua::cli
