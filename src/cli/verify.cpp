#include "cli/command.h"
#include "report/json.h"
#include "report/summaries.h"

namespace residua::cli {

int verify_command(const Invocation& invocation) {
  Output output(invocation.config);
  RunConfig config = invocation.config;
  const auto backend = open_device(config, output.console().sink());
  const VerifyOutcome outcome = verify_device(*backend, config.precision.value());
  output.finish(verify_summary(outcome), verify_json(outcome));
  return exit_code_for(verdict_of(outcome.checks));
}

}  // namespace residua::cli
