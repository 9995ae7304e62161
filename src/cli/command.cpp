#include "cli/command.h"

#include "base/error.h"
#include "base/files.h"

namespace residua::cli {

Output::Output(const RunConfig& config)
    : json_path_(config.json), console_(config.json == "-" ? stderr : stdout) {
  if (!json_path_ || *json_path_ == "-") return;
  // The run's own folder does not exist yet, and is checked when it is made.
  const auto folder = std::filesystem::absolute(*json_path_).parent_path();
  const bool in_run_folder =
      config.out && (std::filesystem::absolute(*config.out) / "").lexically_normal() ==
                        (folder / "").lexically_normal();
  if (!in_run_folder) check_writable(*json_path_, "--json");
}

void Output::finish(const std::string& summary, const std::string& json) {
  console_.print(summary);
  if (json_path_ == "-") {
    Console(stdout).print(json);
  } else if (json_path_) {
    write_file_atomically(*json_path_, {json});
  }
  if (std::ferror(stdout) != 0) fail("cannot write to standard output. Check the free space.");
}

int exit_code_for(Verdict verdict) {
  if (verdict == Verdict::pass) return 0;
  return verdict == Verdict::fail ? 4 : 5;
}

}  // namespace residua::cli
