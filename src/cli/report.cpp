#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "report/pages.h"
#include "report/rows.h"

namespace residua::cli {

int report_command(const Invocation& invocation) {
  if (invocation.paths.empty())
    fail_usage("expected runs' folders or JSON results, as in: residua report runs/flowers.");
  const std::string file = invocation.config.out.value_or("report.html");
  refuse_overwriting(file, "--out", invocation.paths);
  check_writable(file, "--out");
  write_file_atomically(file, {report_page(invocation.paths)});
  Console(stdout).print(row("report", file));
  return 0;
}

}  // namespace residua::cli
