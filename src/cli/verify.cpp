#include "backend/cuda_module.h"
#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"

namespace residua::cli {
namespace {

VerifyOutcome verify(RunConfig config, const EventSink& sink) {
  if (!config.plan_for) {
    const auto backend = open_device(config, Task::verify, sink);
    return verify_device(*backend, config.precision.value());
  }
  require_cuda_for_planning(config.device.value_or(DeviceKind::cuda));
  if (config.auto_precision) std::ignore = open_device(config, Task::verify, sink);
  return verify_plans(open_cuda_planner(*config.plan_for), config.precision);
}

}  // namespace

int verify_command(const Invocation& invocation) {
  Output output(invocation.config);
  const VerifyOutcome outcome = verify(invocation.config, output.console().sink());
  output.finish(verify_summary(outcome), verify_json(outcome));
  return exit_code_for(verdict_of(outcome.checks));
}

}  // namespace residua::cli
