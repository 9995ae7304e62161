#include "compat/launcher.h"

#include "compat/native.h"

namespace residua::compat {

std::string native_launch_line(const LaunchRequest& request, const std::string& command) {
  Words words{"residua", "launch", "-np", std::to_string(request.ranks.value())};
  if (!request.hosts.empty()) words.insert(words.end(), {"-H", format_hosts(request.hosts)});
  if (request.ssh_port) words.insert(words.end(), {"-p", std::to_string(*request.ssh_port)});
  for (const std::string& argument : request.launcher_arguments)
    words.push_back("--launcher-arg=" + argument);
  return shell_line(words) + " " + command;
}

}  // namespace residua::compat
