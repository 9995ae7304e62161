#include "report/output.h"

#include "base/error.h"
#include "base/files.h"

namespace residua {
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

void write_result(const std::optional<std::string>& file, const std::string& text) {
  if (file == "-") {
    Console(stdout).print(text);
  } else if (file) {
    write_file_atomically(*file, {text});
  }
}

}  // namespace

Output::Output(const RunConfig& config, World& world, std::FILE* words)
    : world_(world),
      json_path_(config.json),
      csv_path_(config.csv),
      trace_path_(config.trace),
      console_(config.json == "-" || config.csv == "-" ? stderr : words, world.rank()) {
  if (json_path_ && json_path_ == csv_path_)
    fail_usage("--json and --csv both name {}. Give each its own.", *json_path_);
  world.on_leader([&] {
    check_writable_later(config, json_path_, "--json");
    check_writable_later(config, csv_path_, "--csv");
    check_writable_later(config, trace_path_, "--trace");
    return std::string();
  });
}

void Output::save_so_far(const std::string& json) const {
  if (!world_.leads() || !json_path_ || *json_path_ == "-") return;
  std::error_code ignored;
  // A pipe would get every part.
  if (!std::filesystem::is_other(*json_path_, ignored)) write_result(json_path_, json);
}

void Output::finish(const std::string& summary, const std::string& json, const std::string& csv) {
  const std::string trace = trace_path_ ? world_.gather_timelines() : "";
  if (!world_.leads()) return;
  console_.print(summary);
  write_result(json_path_, json);
  write_result(csv_path_, csv);
  if (trace_path_) write_file_atomically(*trace_path_, {trace});
  if (std::ferror(stdout) != 0) fail("cannot write to standard output. Check the free space.");
}

void refuse_overwriting(const std::optional<std::string>& file, const char* flag,
                        const std::vector<std::filesystem::path>& inputs) {
  for (const std::filesystem::path& input : inputs) {
    if (std::error_code ignored; file && std::filesystem::equivalent(*file, input, ignored))
      fail_usage("{} {}: is also read, and would be lost. Choose another name.", flag, *file);
  }
}

int exit_code_for(Verdict verdict) {
  if (verdict == Verdict::pass) return 0;
  return verdict == Verdict::fail ? 4 : 5;
}

}  // namespace residua
