#include <algorithm>
#include <new>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/arguments.h"

namespace residua::cli {
namespace {

std::vector<Command> all_commands() {
  return {
      {"train", Task::train, "Train a network; with no --data, on a bundled sample", train_command},
      {"bench", Task::bench, "Time the step; with no --data, on synthetic images", bench_command},
      {"verify", Task::verify, "Check a device against the reference", verify_command},
      {"eval", Task::eval, "Score weights on labelled images", eval_command},
      {"predict", Task::predict, "Classify images", predict_command,
       "Every other argument is an image or a folder of images."},
      {"data check", Task::data_check, "Read and decode every image of a data set",
       data_check_command, "The other argument is the data set's path."},
      {"data bench", Task::data_bench, "Time the training input alone", data_bench_command,
       "The other argument is the data set's path."},
      {"data pack", Task::data_pack, "Write a data set as sharded TFRecords", data_pack_command,
       "The other argument is the data set's path. --out names a folder."},
      {"data index", Task::data_index, "Write DALI's index files for TFRecords", data_index_command,
       "The other argument is a TFRecord file or a folder of them. --out names a folder, by "
       "default idx_files beside them."},
      {"data preview", Task::data_preview, "Draw a training batch as a picture",
       data_preview_command,
       "The other argument is the data set's path. --out names a PNG file, by default "
       "preview.png."}};
}

std::string overview() {
  std::string text =
      "Residua trains and benchmarks ResNet-family networks.\n\n"
      "Usage: residua COMMAND [FLAGS]\n\n";
  for (const Command& command : all_commands()) {
    text += fmt::format("  {:<14}{}\n", command.name, command.summary);
  }
  return text + "\nresidua COMMAND --help lists a command's flags.\n";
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
    Console(stdout).print(fmt::format("residua {}\n", program_version()));
    return 0;
  }
  std::vector<std::string> names;
  for (const Command& command : all_commands()) {
    names.push_back(command.name);
    if (command.name != name) continue;
    const auto invocation = parse_arguments(command, {arguments.begin() + 1, arguments.end()});
    return invocation ? command.run(*invocation) : 0;
  }
  fail_usage("{}: no such command. {}", name, suggest(name, names));
}

int report(ErrorKind kind, std::string_view message) {
  Console(stderr).print(fmt::format("error: {}\n", printable(message)));
  return static_cast<int>(kind);
}

}  // namespace
}  // namespace residua::cli

int main(int count, char** arguments) {
  using residua::ErrorKind;
  using residua::cli::report;
  try {
    return residua::cli::dispatch({arguments + 1, arguments + count});
  } catch (const residua::Error& error) {
    return report(error.kind(), error.what());
  } catch (const std::bad_alloc&) {
    return report(ErrorKind::failure, "out of memory. Lower --batch-size, or ask for more memory.");
  } catch (const std::exception& error) {
    return report(ErrorKind::failure, error.what());
  }
}
