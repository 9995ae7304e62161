// Stands in for gpustat-web. Its hosts become the ranks of `residua monitor --serve`, which MPI's
// launcher reaches through SSH.
#include <algorithm>

#include "base/batch_job.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "compat/tools.h"

namespace residua::compat {
namespace {

/// The tool's hosts may stand between its flags, and our parser takes such words only at the end.
Words with_hosts_last(const Words& arguments) {
  const Words switches{"--verbose", "--no-verify-host", "--help", "-h", "--print-native"};
  Words ordered;
  Words hosts;
  bool is_value = false;
  for (const std::string& word : arguments) {
    const bool is_flag = !is_value && word.starts_with('-');
    (is_flag || is_value ? ordered : hosts).push_back(word);
    is_value = is_flag && word.find('=') == std::string::npos &&
               std::ranges::none_of(
                   switches, [&](const std::string& name) { return name.starts_with(word); });
  }
  ordered.insert(ordered.end(), hosts.begin(), hosts.end());
  return ordered;
}

/// Takes a host as [USER@]HOST[:PORT]. All hosts share one SSH command, and so one user and port.
std::string host_in(std::string_view entry, Index usual_port, std::optional<Index>& port) {
  const std::size_t at = entry.find('@');
  const std::vector<std::string_view> parts = split(entry.substr(at + 1), ':');
  const Index own_port = parts.size() > 1 ? parse_integer(parts[1]).value_or(0) : usual_port;
  if (own_port < 1 || own_port > 65535 || parts.size() > 2)
    fail_usage("{}: expected a host, as in node1 or node1:2222.", entry);
  const bool other_user = at != std::string_view::npos && variable("USER") != entry.substr(0, at);
  if (other_user || port.value_or(own_port) != own_port) {
    fail_usage("{}: all hosts are reached as one user and on one port.", entry,
               Remedy("Give this host's own in ~/.ssh/config, and only its name here."));
  }
  port = own_port;
  return std::string(parts[0]);
}

}  // namespace

Flags gpustat_web_flags(const Words& arguments) {
  Flags flags;
  flags.honour("port=48109 ssh-port=22 interval=5");
  flags.note("exec", "each node's sensors are read directly, and the page shows them all.");
  flags.note("verbose? no-verify-host?", "MPI's launcher runs ssh, which follows ~/.ssh/config.");
  flags.refuse("ssl-certfile ssl-keyfile",
               "the server has no TLS. Use the ssh line that it prints, or a proxy.");
  parse_as_argparse(flags, with_hosts_last(arguments), /*takes_command=*/true);
  return flags;
}

LaunchTranslation translate_gpustat_web(Flags& flags) {
  LaunchTranslation launch;
  LaunchRequest& request = launch.request;
  // Rank 0 serves the page, so this host comes first, whether or not it is listed.
  Words hosts{host_name()};
  std::optional<Index> port;
  const Index usual_port = flags.count("ssh-port", 1, 65535);
  for (const std::string& entry : flags.command) {
    const std::string host = host_in(entry, usual_port, port);
    const bool is_here =
        host == "localhost" || short_host_name(host) == short_host_name(hosts.front());
    if (!is_here && std::ranges::count(hosts, host) == 0) hosts.push_back(host);
  }
  request.ranks = std::ssize(hosts);
  if (hosts.size() > 1) {
    request.hosts = parse_hosts(join(hosts, ","), "the hosts");
    if (port != 22) request.ssh_port = port;
  } else {
    request.ranks_per_node = 1;
  }
  request.command = {"monitor", "--serve", fmt::format("0.0.0.0:{}", flags.count("port", 0, 65535)),
                     "--interval", fmt::to_string(std::max(flags.number("interval"), 0.1))};
  launch.notices.emplace_back(
      "the page asks for the token in the address below. Set RESIDUA_TOKEN to choose it.");
  std::ignore = flags.on("print-native");
  return launch;
}

}  // namespace residua::compat
