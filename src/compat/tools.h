// The tools that `residua as` stands in for. Each translates its tool's flags into a command of
// ours, and prints what the tool would have printed, since users' scripts parse those lines.
#pragma once

#include <memory>

#include "comm/launch/plan.h"
#include "compat/script.h"

namespace residua::compat {

/// What a replaced launcher's flags ask for.
struct LaunchTranslation {
  LaunchRequest request = {};
  /// The environment variables to set for the ranks and their launcher.
  std::map<std::string, std::string> variables = {};
  Words notices = {};
  /// This is set if another node starts the ranks, so that this one has nothing to do.
  bool idle = false;
  /// If the flags only asked a question, such as --version, this is the answer to print.
  std::optional<std::string> answer = {};
};

/// Formats the equivalent `residua launch` line. `command` is already quoted for a shell.
[[nodiscard]] std::string native_launch_line(const LaunchTranslation& launch,
                                             const std::string& command);

/// A replaced tool. A script has `open_script`, a launcher the next two functions, and a program
/// that trains nothing has `run`.
struct Tool {
  std::string name;
  std::string summary;
  std::unique_ptr<Script> (*open_script)(const Words& arguments) = nullptr;
  Flags (*launcher_flags)(const Words& arguments) = nullptr;
  LaunchTranslation (*translate_launch)(Flags& flags) = nullptr;
  int (*run)(const Words& arguments) = nullptr;
};

[[nodiscard]] const std::vector<Tool>& all_tools();

/// Finds a tool by its name or by the path of its script. Returns null if there is none.
[[nodiscard]] const Tool* find_tool(const std::string& word);

struct ToolCall {
  const Tool* tool;
  Words arguments;
};

/// Recognises a command line that calls a tool: "TOOL ...", "residua as TOOL ...", "python3
/// path/TOOL.py ..." or "python -m TOOL ...".
[[nodiscard]] std::optional<ToolCall> find_tool_call(const Words& command);

// These are the tools' entries in all_tools().
[[nodiscard]] std::unique_ptr<Script> open_tf_cnn_benchmarks(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_resnet_fit(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_resnet_ctl(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_classifier_trainer(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_torch_cifar10(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_pytorch_synthetic(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_tensorflow_synthetic(const Words& arguments);
[[nodiscard]] Flags horovodrun_flags(const Words& arguments);
[[nodiscard]] LaunchTranslation translate_horovodrun(Flags& flags);
[[nodiscard]] Flags torch_launch_flags(const Words& arguments);
[[nodiscard]] LaunchTranslation translate_torch_launch(Flags& flags);
[[nodiscard]] Flags gpustat_web_flags(const Words& arguments);
[[nodiscard]] LaunchTranslation translate_gpustat_web(Flags& flags);
[[nodiscard]] int run_gpustat(const Words& arguments);

}  // namespace residua::compat
