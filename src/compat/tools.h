#pragma once

#include <memory>

#include "compat/launcher.h"
#include "compat/script.h"

namespace residua::compat {

/// A script, a launcher, or a program that trains nothing.
struct Tool {
  std::string name;
  std::string summary;
  std::unique_ptr<Script> (*open_script)(const Words& arguments) = nullptr;
  Flags (*launcher_flags)(const Words& arguments) = nullptr;
  Launching (*translate_launch)(Flags& flags) = nullptr;
  int (*run)(const Words& arguments) = nullptr;
};

[[nodiscard]] const std::vector<Tool>& all_tools();

/// By its name or the path of its script. Null if it is none of them.
[[nodiscard]] const Tool* find_tool(const std::string& word);

struct ToolCall {
  const Tool* tool;
  Words arguments;
};

/// Understands "TOOL ...", "residua as TOOL ...", "python3 path/TOOL.py ..." and "python -m TOOL
/// ...".
[[nodiscard]] std::optional<ToolCall> find_tool_call(const Words& command);

[[nodiscard]] std::unique_ptr<Script> open_tf_cnn_benchmarks(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_resnet_fit(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_resnet_ctl(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_classifier_trainer(const Words& arguments);
[[nodiscard]] std::unique_ptr<Script> open_torch_cifar10(const Words& arguments);
[[nodiscard]] int run_gpustat(const Words& arguments);

}  // namespace residua::compat
