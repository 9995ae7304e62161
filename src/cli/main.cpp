#include "base/affinity.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/signals.h"
#include "base/streams.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"
#include "comm/launch_environment.h"
#include "compat/tools.h"

namespace residua::cli {
namespace {

std::vector<Subcommand> all_commands() {
  return {
      {"train", Command::train, "Train a network; with no --data, on a bundled sample",
       train_command},
      {"bench", Command::bench, "Time the step; with no --data, on synthetic images", bench_command,
       "",
       "To time every combination of several values, give lists, as in --model resnet18,resnet50 "
       "--batch-size 32,64. --global-batch-size, --image-size and --precision take lists too."},
      {"verify", Command::verify, "Check a device against the reference", verify_command},
      {"eval", Command::eval, "Score weights on labelled images", eval_command},
      {"predict", Command::predict, "Classify images", predict_command,
       "Every other argument is an image or a folder of images."},
      {"export", Command::export_model, "Write weights as an ONNX model", export_command},
      {"models", Command::models, "List the built-in networks, with their parameters and GFLOPs",
       models_command},
      {"fetch", Command::fetch, "Download weights or a data set into the cache, for offline nodes",
       fetch_command,
       "Every other argument is cifar10, fashion-mnist, or weights such as "
       "hf:timm/resnet50.a1_in1k."},
      {"cache", Command::cache, "Show or empty the cache of downloads, indexes and kernels",
       cache_command,
       "\"cache clear\" empties it. \"cache clear PART...\" empties only those parts, such as "
       "unpacked."},
      {"monitor", Command::monitor, "Show the processors and GPUs of this node, or of every rank's",
       monitor_command},
      {"diagnose", Command::diagnose, "Check and time every device, and name the bad ones",
       diagnose_command},
      {"compare", Command::compare, "Tell whether a benchmark has got slower", compare_command,
       "The other arguments are two results of bench, or of as with --native json=FILE: the old "
       "one and the new."},
      {"report", Command::report, "Draw runs and benchmarks in one HTML file", report_command,
       "Every other argument is a run's folder or a JSON result. --out names the file, by default "
       "report.html."},
      {"data check", Command::data_check, "Read and decode every image of a data set",
       data_check_command, "The other argument is the data set's path."},
      {"data bench", Command::data_bench, "Time the training input alone", data_bench_command,
       "The other argument is the data set's path."},
      {"data pack", Command::data_pack, "Write a data set as sharded TFRecords", data_pack_command,
       "The other argument is the data set's path. --out names a folder."},
      {"data index", Command::data_index, "Write DALI's index files for TFRecords",
       data_index_command,
       "The other argument is a TFRecord file or a folder of them. --out names a folder, by "
       "default idx_files beside them."},
      {"data preview", Command::data_preview, "Draw a training batch as a picture",
       data_preview_command,
       "The other argument is the data set's path. --out names a PNG file, by default "
       "preview.png."}};
}

std::vector<CommandHelp> all_help() {
  std::vector<CommandHelp> all;
  for (const Subcommand& command : all_commands()) all.push_back(help_of(command));
  all.insert(all.end(), {launch_help(),
                         as_help(),
                         {"generate",
                          "Print the manual page, a shell's completions, or the Python options",
                          "",
                          {},
                          {"man", "bash", "zsh", "python"}}});
  return all;
}

std::string overview() {
  std::string text =
      "Residua trains and benchmarks ResNets and other convolutional networks.\n\n"
      "Usage: residua COMMAND [FLAGS]\n\n";
  for (const CommandHelp& command : all_help())
    text += fmt::format("  {:<14}{}\n", command.name, command.summary);
  return text + "\nresidua COMMAND --help lists a command's flags.\n";
}

/// It stays one line, whose second word is the version, for scripts that cut that out.
std::string version_line() {
  const std::string commit = program_commit();
  const std::vector<std::string> modules = installed_modules();
  return fmt::format("residua {} (commit {}; modules: {})\n", program_version(),
                     commit.empty() ? "unknown" : commit,
                     modules.empty() ? "none" : join(modules, ", "));
}

int generate_command(const std::vector<std::string>& arguments) {
  const std::map<std::string, decltype(&manual_page)> writers{
      {"man", manual_page},
      {"bash", bash_completion},
      {"zsh", zsh_completion},
      {"python", [](const std::vector<CommandHelp>& /*commands*/) { return python_options(); }}};
  const std::string what = arguments.size() == 1 ? arguments.front() : "";
  constexpr const char* usage = "residua generate man|bash|zsh|python";
  if (what == "--help" || what == "-h") {
    Console(stdout).print(fmt::format("{}\nUsage: {}\n", all_help().back().summary, usage));
    return 0;
  }
  if (!writers.contains(what)) fail_usage("expected one of: {}.", usage);
  write_result("-", writers.at(what)(all_help()));
  check_standard_output();
  return 0;
}

void print_error(const std::string& message) {
  Console(stderr).print(fmt::format("error: {}\n", printable(message)));
}

int run_as_job(const Subcommand& command, const std::vector<std::string>& arguments) {
  std::optional<Invocation> invocation;
  const ExitStatus parsing = exit_status_of([&] {
    invocation = parse_arguments(command, arguments);
    return 0;
  });
  if (!invocation && parsing.code == 0) return 0;
  if (command.command == Command::train) expect_stop_signals();
  const RunSettings settings = invocation ? invocation->settings() : table_defaults();
  return run_with_other_ranks(parsing, settings.ranks.stall_timeout, [&](RankSession& ranks) {
    invocation.value().ranks = &ranks;
    return command.run(invocation.value());
  });
}

int dispatch(std::vector<std::string> arguments) {
  if (arguments.empty()) {
    Console(stderr).print(overview());
    return static_cast<int>(ErrorKind::usage);
  }
  if (arguments.size() > 1 && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  if (arguments.size() > 1 && arguments[0] == "data") {
    arguments.erase(arguments.begin());
    if (arguments[0] != "--help" && arguments[0] != "-h") arguments[0].insert(0, "data ");
  }
  const std::string& name = arguments.front();
  if (name == "--help" || name == "-h" || name == "help") {
    Console(stdout).print(overview());
    return 0;
  }
  if (name == "--version") {
    Console(stdout).print(version_line());
    return 0;
  }
  const std::vector<std::string> rest(arguments.begin() + 1, arguments.end());
  if (name == "launch") return launch_command(rest);
  if (name == "as") return as_command(rest);
  if (name == "generate") return generate_command(rest);
  std::vector<std::string> names{"launch", "as", "generate"};
  for (const Subcommand& command : all_commands()) {
    names.push_back(command.name);
    if (command.name != name) continue;
    if (is_any_of(command.command,
                  Command::train | Command::bench | Command::eval | Command::monitor)) {
      return run_as_job(command, rest);
    }
    const auto invocation = parse_arguments(command, rest);
    return invocation ? command.run(*invocation) : 0;
  }
  fail_usage("{}: no such command.", name, Remedy("{}", suggest(name, names)));
}

}  // namespace

ExitStatus exit_status_of(const std::function<int()>& work) {
  try {
    return {work()};
  } catch (const std::exception& error) {
    const Problem problem = problem_of(error);
    return {static_cast<int>(problem.kind), problem.message()};
  }
}

int run_with_other_ranks(const ExitStatus& parsing, double stall_timeout,
                         const std::function<int(RankSession&)>& work) {
  RankSession ranks(stall_timeout);
  return ranks.end(parsing.code != 0 ? parsing : exit_status_of([&] { return work(ranks); }),
                   print_error);
}

}  // namespace residua::cli

int main(int count, char** arguments) {
  using namespace residua;
  prepare_standard_streams();
  // `residua launch` blocks these in the launcher, and some launchers hand their mask on.
  block_job_ending_signals(false);
  const ExitStatus ending = cli::exit_status_of([&] {
    // OpenMP would pin the first thread of each of a host's ranks to the same place.
    if (openmp_binds_threads() && find_local_place().size > 1)
      restart_without_openmp_binding(arguments);
    // A link that is named after a tool acts as that tool.
    if (compat::find_tool(arguments[0]) != nullptr)
      return cli::as_command({arguments, arguments + count});
    return cli::dispatch({arguments + 1, arguments + count});
  });
  if (!ending.error.empty()) cli::print_error(ending.error);
  return ending.code;
}
