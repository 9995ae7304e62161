#include "compat/launcher.h"

#include "base/text.h"
#include "compat/native.h"

namespace residua::compat {

std::string native_launch_line(const Launching& launching, const std::string& command) {
  const LaunchRequest& request = launching.request;
  std::string variables;
  for (const auto& [name, value] : launching.variables)
    variables += name + "=" + shell_word(value) + " ";
  Words words{"residua", "launch", "-np", std::to_string(request.ranks.value())};
  if (!request.hosts.empty()) words.insert(words.end(), {"-H", format_hosts(request.hosts)});
  if (request.ssh_port) words.insert(words.end(), {"-p", std::to_string(*request.ssh_port)});
  if (request.ssh_key) words.insert(words.end(), {"--ssh-key", *request.ssh_key});
  for (const std::string& argument : request.launcher_arguments)
    words.push_back("--launcher-arg=" + argument);
  return variables + shell_line(words) + " " + command;
}

}  // namespace residua::compat
