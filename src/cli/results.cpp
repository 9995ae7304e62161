// The commands that read what earlier ones have written.
#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "report/pages.h"
#include "report/rows.h"
#include "report/verdicts.h"

namespace residua::cli {

int compare_command(const Invocation& invocation) {
  if (invocation.paths.size() != 2)
    fail_usage("expected two results of bench, as in: residua compare old.json new.json.");
  const RunSettings settings = invocation.settings();
  refuse_overwriting(settings.output.json, "json", invocation.paths);
  Output output(settings.output);
  const Comparison comparison =
      compare_results(invocation.paths[0], invocation.paths[1], settings.verdict.tolerance);
  output.finish(comparison_summary(comparison), comparison_json(comparison));
  return exit_code_for(comparison.verdict);
}

int report_command(const Invocation& invocation) {
  if (invocation.paths.empty())
    fail_usage("expected runs' folders or JSON results, as in: residua report runs/flowers.");
  const std::string file = invocation.request.text("out").value_or("report.html");
  refuse_overwriting(file, "out", invocation.paths);
  check_writable(file, "out");
  write_file_atomically(file, {report_page(invocation.paths)});
  Console(stdout).print(row("report", file));
  return 0;
}

}  // namespace residua::cli
