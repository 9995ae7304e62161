#include <cstdlib>

#include "backend/registry.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/command.h"
#include "comm/launch/run_status.h"
#include "comm/launch/supervisor.h"
#include "comm/launch_environment.h"
#include "compat/tools.h"

namespace residua::cli {
namespace {

using namespace compat;

/// This variable marks ranks that we started for the devices of one process, as for --num_gpus.
constexpr const char* device_ranks_variable = "RESIDUA_RANKS_ARE_DEVICES";

std::string tool_overview() {
  std::string text = "Take a replaced tool's own arguments\nUsage: residua as TOOL [ITS FLAGS]\n\n";
  for (const Tool& tool : all_tools()) text += fmt::format("  {:<33}{}\n", tool.name, tool.summary);
  return text + "\nresidua as TOOL --help says what becomes of each flag.\n";
}

void print_line(const std::string& line) { Console(stdout).print(printable(line) + "\n"); }

int start_ranks(LaunchRequest request) {
  resolve_program(request.command);
  leave_launcher();
  // plan_launch() makes the launcher pass on the variables that are set by then.
  setenv(attempt_variable, "0", 1);
  return supervise(plan_launch(request));
}

void print_native(const Translation& translation, Index ranks) {
  const std::string launch = ranks > 1 ? fmt::format("launch -np {} ", ranks) : "";
  print_line(fmt::format("residua {}{}", launch, translation.command.words()));
}

int run_in(World& world, Script& script) {
  const bool launched = world.size() > 1 && !variable(device_ranks_variable);
  const Translation translation =
      translate(script, {world.size(), &backend_named(automatic_device), launched});
  Log log(world.rank(), world.size());
  if (world.leads()) log.notices(translation.notices);
  if (!script.flags.on("print-native"))
    return run_translation(script, translation.command, world, log);
  if (world.leads()) print_native(translation, world.size());
  return 0;
}

int run_script(const ToolCall& call) {
  std::unique_ptr<Script> script;
  double stall_timeout = table_defaults().ranks.stall_timeout;
  Index devices = 1;
  const ExitStatus parsing = exit_status_of([&] {
    script = call.tool->open_script(call.arguments);
    script->tool = call.tool->name;
    if (script->flags.on("help")) return 0;
    stall_timeout = settings_of(native_overrides(script->flags)).ranks.stall_timeout;
    devices = script->devices();
    return 0;
  });
  if (parsing.code == 0 && script->flags.on("help")) {
    Console(stdout).print(script->help());
    return 0;
  }
  if (parsing.code == 0 && devices > 1 && !find_launch_environment()) {
    // Translating here reports a bad flag once, before any rank is started.
    const Translation translation = translate(*script, {devices, &backend_named(automatic_device)});
    if (script->flags.on("print-native")) {
      Log(0, 1).notices(translation.notices);
      print_native(translation, devices);
      return 0;
    }
    setenv(device_ranks_variable, "1", 1);
    LaunchRequest request;
    request.ranks = request.ranks_per_node = devices;
    request.command = call.arguments;
    request.command.insert(request.command.begin(), {"as", call.tool->name});
    return start_ranks(request);
  }
  expect_stop_signals();
  return run_with_other_ranks(parsing, stall_timeout,
                              [&](RankSession& ranks) { return run_in(ranks.world(), *script); });
}

int run_launcher(const ToolCall& call) {
  Flags flags = call.tool->launcher_flags(call.arguments);
  if (flags.on("help")) {
    Console(stdout).print(flags.help(call.tool->name));
    return 0;
  }
  const auto inner = find_tool_call(flags.command);
  const std::unique_ptr<Script> script = inner && inner->tool->open_script != nullptr
                                             ? inner->tool->open_script(inner->arguments)
                                             : nullptr;
  if (script && script->flags.on("print-native")) flags.set(*flags.find("print-native"), "true");
  const LaunchTranslation launching = call.tool->translate_launch(flags);
  if (launching.answer) {
    print_line(*launching.answer);
    return 0;
  }
  Log log(0, 1);
  log.notices(launching.notices);
  if (launching.idle) return 0;
  log.notices(flags.notices());
  for (const auto& [name, value] : launching.variables) setenv(name.c_str(), value.c_str(), 1);
  const LaunchRequest& request = launching.request;
  if (!flags.on("print-native")) return start_ranks(request);
  std::string command = shell_line(request.command);
  if (script) {
    const Index ranks = request.ranks.value();
    const Translation translation =
        translate(*script, {ranks, &backend_named(automatic_device), ranks > 1});
    log.notices(translation.notices);
    command = translation.command.words();
  }
  print_line(native_launch_line(launching, command));
  return 0;
}

}  // namespace

CommandHelp as_help() {
  CommandHelp help{"as", "Take the arguments of a replaced tool, such as tf_cnn_benchmarks",
                   "residua as TOOL --help says what becomes of each flag."};
  for (const Tool& tool : all_tools()) help.choices.push_back(tool.name);
  return help;
}

int as_command(const std::vector<std::string>& arguments) {
  if (arguments.empty() || arguments[0] == "--help" || arguments[0] == "-h") {
    Console(arguments.empty() ? stderr : stdout).print(tool_overview());
    return arguments.empty() ? static_cast<int>(ErrorKind::usage) : 0;
  }
  const auto call = find_tool_call(arguments);
  if (!call) {
    std::vector<std::string> names;
    for (const Tool& tool : all_tools()) names.push_back(tool.name);
    fail_usage("as {}: no such tool.", arguments[0], Remedy("{}", suggest(arguments[0], names)));
  }
  if (call->tool->run != nullptr) return call->tool->run(call->arguments);
  return call->tool->open_script != nullptr ? run_script(*call) : run_launcher(*call);
}

}  // namespace residua::cli
