#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"

namespace residua::cli {

int bench_command(const Invocation& invocation) {
  Output output(invocation.config);
  Job job = prepare_job(invocation.config, Task::bench, output.console().sink());
  output.console().print(run_heading(job.summary()));
  const BenchOutcome outcome = run_benchmark(job);
  output.finish(bench_summary(outcome), bench_json(outcome));
  return exit_code_for(outcome.verdict);
}

}  // namespace residua::cli
