#include "base/error.h"
#include "cli/command.h"
#include "report/verdicts.h"

namespace residua::cli {

int compare_command(const Invocation& invocation) {
  if (invocation.paths.size() != 2)
    fail_usage("expected two results of bench, as in: residua compare old.json new.json.");
  refuse_overwriting(invocation.config.json, "--json", invocation.paths);
  Output output(invocation.config);
  const Comparison comparison = compare_results(invocation.paths[0], invocation.paths[1],
                                                invocation.config.tolerance.value_or(0.05));
  output.finish(comparison_summary(comparison), comparison_json(comparison));
  return exit_code_for(comparison.verdict);
}

}  // namespace residua::cli
