#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"

namespace residua::cli {

int bench_command(const Invocation& invocation) {
  Output output(invocation.config, *invocation.world);
  if (invocation.config.allreduce.value_or(false)) {
    const AllReduceOutcome outcome =
        time_all_reduce(invocation.config, *invocation.world, output.console().sink());
    output.finish(allreduce_summary(outcome), allreduce_json(outcome));
    return exit_code_for(verdict_of(outcome.checks));
  }
  Job job = prepare_job(invocation.config, Task::bench, output.console().sink(),
                        {.world = invocation.world});
  output.console().print(run_heading(job.summary()));
  const BenchOutcome outcome = run_benchmark(job);
  output.finish(bench_summary(outcome), bench_json(outcome));
  return exit_code_for(outcome.verdict);
}

}  // namespace residua::cli
