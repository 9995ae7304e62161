// The commands that read what earlier ones have written.
#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "report/comparison.h"
#include "report/pages.h"
#include "report/rows.h"

namespace residua::cli {

int compare_command(const Invocation& invocation) {
  if (invocation.paths.size() != 2)
    fail_usage("expected two results of bench, as in: residua compare old.json new.json.");
  const RunSettings settings = invocation.settings();
  Output output(invocation.request);
  const Comparison comparison =
      compare_results(invocation.paths[0], invocation.paths[1], settings.verdict.tolerance);
  output.finish(comparison_summary(comparison), comparison_json(comparison),
                comparison_csv(comparison));
  return exit_code_for(comparison.verdict);
}

int report_command(const Invocation& invocation) {
  if (invocation.paths.empty())
    fail_usage("expected runs' folders or JSON results, as in: residua report runs/flowers.");
  Request request = invocation.request;
  const std::string file = request.text("out").value_or("report.html");
  request.set("out", file);
  Output output(request);
  check_writable(file, "out");
  write_file_atomically(file, {report_page(invocation.paths)});
  output.finish(row("report", file), "");
  return 0;
}

}  // namespace residua::cli
