#pragma once

#include "comm/launch/plan.h"
#include "compat/flags.h"

namespace residua::compat {

/// What a replaced launcher's flags ask for.
struct Launching {
  LaunchRequest request = {};
  /// For the ranks and their launcher.
  std::map<std::string, std::string> variables = {};
  Words notices = {};
  /// Another node starts the ranks.
  bool idle = false;
  /// A question such as --version was asked instead.
  std::optional<std::string> answer = {};
};

[[nodiscard]] Flags horovodrun_flags(const Words& arguments);
[[nodiscard]] Launching translate_horovodrun(Flags& flags);

[[nodiscard]] Flags torch_launch_flags(const Words& arguments);
[[nodiscard]] Launching translate_torch_launch(Flags& flags);

/// `command` is shell text.
[[nodiscard]] std::string native_launch_line(const Launching& launching,
                                             const std::string& command);

}  // namespace residua::compat
