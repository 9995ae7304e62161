#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"
#include "train/evaluation.h"

namespace residua::cli {

int eval_command(const Invocation& invocation) {
  Output output(invocation.config, *invocation.world);
  Job job = prepare_job(invocation.config, Task::eval, output.console().sink(),
                        {.world = invocation.world});
  output.console().print(run_heading(job.summary()));
  Engine engine = job.make_engine({Pass::inference});
  Loader loader = job.make_loader(job.data.validation.value(), /*training=*/false);
  const Scores scores = evaluate(engine, loader);
  output.finish(eval_summary(scores), eval_json(job.summary(), scores));
  return 0;
}

}  // namespace residua::cli
