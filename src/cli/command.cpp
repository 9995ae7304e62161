#include "cli/command.h"

#include "base/error.h"
#include "base/files.h"

namespace residua::cli {

namespace {

void check_writable_later(const RunConfig& config, const std::optional<std::string>& file,
                          const char* flag) {
  if (!file || *file == "-") return;
  // The run's own folder does not exist yet, and is checked when it is made.
  const auto folder = std::filesystem::absolute(*file).parent_path();
  const bool in_run_folder =
      config.out && (std::filesystem::absolute(*config.out) / "").lexically_normal() ==
                        (folder / "").lexically_normal();
  if (!in_run_folder) check_writable(*file, flag);
}

}  // namespace

Output::Output(const RunConfig& config, World& world)
    : world_(world),
      json_path_(config.json),
      trace_path_(config.trace),
      console_(config.json == "-" ? stderr : stdout, world.rank()) {
  world.on_leader([&] {
    check_writable_later(config, json_path_, "--json");
    check_writable_later(config, trace_path_, "--trace");
    return std::string();
  });
}

void Output::finish(const std::string& summary, const std::string& json) {
  const std::string trace = trace_path_ ? world_.gather_timelines() : "";
  if (!world_.leads()) return;
  console_.print(summary);
  if (json_path_ == "-") {
    Console(stdout).print(json);
  } else if (json_path_) {
    write_file_atomically(*json_path_, {json});
  }
  if (trace_path_) write_file_atomically(*trace_path_, {trace});
  if (std::ferror(stdout) != 0) fail("cannot write to standard output. Check the free space.");
}

int exit_code_for(Verdict verdict) {
  if (verdict == Verdict::pass) return 0;
  return verdict == Verdict::fail ? 4 : 5;
}

}  // namespace residua::cli
