#include <algorithm>
#include <cstdlib>

#include "backend/registry.h"
#include "base/affinity.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "cli/command.h"
#include "comm/launch/child.h"
#include "comm/launch/run_status.h"
#include "comm/launch/supervisor.h"
#include "compat/tools.h"
#include "config/config_file.h"
#include "train/run_folder.h"

namespace residua::cli {
namespace {

struct LaunchFlags {
  LaunchRequest request;
  Supervision supervision;
  bool dry_run = false;
  bool wants_help = false;
};

Index number_for(const std::string& flag, const std::string& text, Index least, Index most) {
  const auto value = parse_integer(text);
  if (!value || *value < least || *value > most) {
    fail_usage("{} {}: expected a whole number from {} to {}.", flag, text, least, most);
  }
  return *value;
}

void set_flag(LaunchFlags& flags, const std::string& flag,
              const std::function<std::string()>& value) {
  LaunchRequest& request = flags.request;
  if (flag == "-np" || flag == "--np" || flag == "-n") {
    request.ranks = number_for(flag, value(), 1, max_ranks);
  } else if (flag == "--per-numa-domain") {
    request.ranks_on_every_host = Topology().count_numa_domains(own_processors());
  } else if (flag == "-H" || flag == "--hosts" || flag == "--hostfile" || flag == "-hostfile") {
    if (!request.hosts.empty())
      fail_usage("{}: the hosts are given twice.", flag, Remedy("Keep one."));
    request.hosts = flag.ends_with("file") ? read_hostfile(value()) : parse_hosts(value(), flag);
  } else if (flag == "-p" || flag == "--ssh-port") {
    request.ssh_port = number_for(flag, value(), 1, 65535);
  } else if (flag == "--ssh-key") {
    request.ssh_key = value();
  } else if (flag == "--remote-shell") {
    request.remote_shell = value();
  } else if (flag == "--max-restarts") {
    flags.supervision.max_restarts = number_for(flag, value(), 0, 1000);
  } else if (flag == "--require-progress") {
    flags.supervision.require_progress = true;
  } else if (flag == "--launcher") {
    request.launcher = value();
  } else if (flag == "--launcher-arg") {
    request.launcher_arguments.push_back(value());
  } else if (flag == "--dry-run") {
    flags.dry_run = true;
  } else if (flag == "--help" || flag == "-h") {
    flags.wants_help = true;
  } else {
    fail_usage("{}: launch has no such flag; a command's own flags follow its name.", flag,
               Remedy("See residua launch --help."));
  }
}

// These flags are parsed by hand, because CLI11 does not take the form -np, and everything from the
// command on belongs to that command.
LaunchFlags parse_flags(const std::vector<std::string>& arguments) {
  LaunchFlags flags;
  auto next = arguments.begin();
  while (next != arguments.end() && next->starts_with('-')) {
    const std::string& argument = *next++;
    if (argument == "--") break;
    const std::size_t equals = argument.find('=');
    set_flag(flags, argument.substr(0, equals), [&] {
      if (equals != std::string::npos) return argument.substr(equals + 1);
      if (next == arguments.end()) fail_usage("{}: the value is missing.", argument);
      return *next++;
    });
  }
  if (flags.request.ranks && flags.request.ranks_on_every_host)
    fail_usage("-np and --per-numa-domain both set the number of ranks.", Remedy("Keep one."));
  flags.request.command.assign(next, arguments.end());
  return flags;
}

std::optional<std::string> last_value_of(const std::string& flag,
                                         const std::vector<std::string>& command) {
  std::optional<std::string> value;
  for (auto word = command.begin(); word != command.end(); ++word) {
    if (word->starts_with(flag + "=")) value = word->substr(flag.size() + 1);
    if (*word == flag && word + 1 != command.end()) value = *(word + 1);
  }
  return value;
}

std::optional<std::string> device_in_config(const std::optional<std::string>& file) try {
  return file ? read_config_file(*file, Command::train).text("device") : std::nullopt;
} catch (const Error&) {
  return std::nullopt;  // The file may be another program's, and if not, the ranks report its
                        // fault.
}

/// Returns the device that the command's flags or its --config name, or else "auto".
std::string device_named_in(const std::vector<std::string>& command) {
  if (std::ranges::count(command, "--no-cuda") > 0) return "cpu";
  std::optional<std::string> named = last_value_of("--device", command);
  if (!named) named = device_in_config(last_value_of("--config", command));
  const std::string device = lowercase(named.value_or(""));
  return std::ranges::count(device_names(), device) > 0 ? device : std::string(automatic_device);
}

std::string launch_help_text() {
  const CommandHelp help = launch_help();
  std::string text = help.summary + "\nUsage: residua launch [FLAGS] COMMAND...\n\n";
  for (const FlagHelp& flag : help.flags)
    text += fmt::format("  {:<22}{}\n", join(flag.names, ", ") + " " + flag.placeholder, flag.text);
  return text + "\n" + help.remark + "\n";
}

}  // namespace

CommandHelp launch_help() {
  return {
      "launch",
      "Start a command on many ranks, through the MPI launcher on PATH",
      "COMMAND is one of residua's, as in \"residua launch -np 4 train --data flowers\", or any "
      "program.",
      {{{"-np"},
        "N",
        "The number of ranks. Default: one for each slot of the hosts, or else for each GPU, or "
        "each of the batch job's tasks."},
       {{"--per-numa-domain"},
        "",
        "Give every host a rank for each NUMA domain that this one has, in place of -np."},
       {{"-H", "--hosts"},
        "a:4,b:4",
        "The hosts, each with its slots. Default: the batch job's, or this host."},
       {{"--hostfile"},
        "FILE",
        "A file of hosts, with lines such as \"a slots=4\". Default: none."},
       {{"-p", "--ssh-port"},
        "PORT",
        "The SSH port of every host. Default: that of ssh's configuration."},
       {{"--ssh-key"},
        "FILE",
        "The private key to log in with. Default: that of ssh's configuration."},
       {{"--remote-shell"},
        "FILE",
        "The program that starts processes on other hosts. Default: ssh."},
       {{"--max-restarts"},
        "N",
        "Start the job again up to N times after a rank is lost. Default: 0."},
       {{"--require-progress"},
        "",
        "Exit with 1 in place of 75 if the run stopped without saving a new step."},
       {{"--launcher"}, "FILE", "The MPI launcher. Default: mpirun, mpiexec, or under Slurm srun."},
       {{"--launcher-arg"},
        "WORD",
        "Pass this word on to the launcher; give the flag once for each word."},
       {{"--dry-run"}, "", "Print the launcher's command line, and start nothing."}}};
}

void resolve_program(std::vector<std::string>& command) {
  const std::vector<std::string> own_commands{"train",   "bench",  "eval",    "verify",
                                              "predict", "export", "fetch",   "data",
                                              "cache",   "as",     "monitor", "diagnose"};
  if (command.empty()) fail_usage("the command is missing, as in: residua launch -np 2 train.");
  const std::string self = std::filesystem::read_symlink("/proc/self/exe").string();
  if (const auto call = compat::find_tool_call(command)) {
    command = call->arguments;
    command.insert(command.begin(), {self, "as", call->tool->name});
  } else if (command.front() == "residua") {
    command.front() = self;
  } else if (std::ranges::count(own_commands, command.front()) > 0) {
    command.insert(command.begin(), self);
  } else if (const auto program = find_program(command.front())) {
    command.front() = program->string();
  } else {
    fail_usage("{}: no such command or program.", command.front(),
               Remedy("{}", suggest(command.front(), own_commands)));
  }
}

int launch_command(const std::vector<std::string>& arguments) {
  if (arguments.size() > 1 && arguments.front() == shield_flag)
    exec_shielded({arguments.begin() + 1, arguments.end()});
  LaunchFlags flags = parse_flags(arguments);
  if (flags.wants_help) {
    Console(stdout).print(launch_help_text());
    return 0;
  }
  resolve_program(flags.request.command);
  if (const std::string device = device_named_in(flags.request.command);
      device == automatic_device || backend_named(device).is_gpu) {
    flags.request.count_gpus = [device] { return count_usable_gpus(device); };
  }
  // plan_launch() makes the launcher pass on the variables that are set by then.
  setenv(attempt_variable, "0", 1);
  if (flags.supervision.max_restarts > 0)
    setenv(run_name_variable, new_run_name().c_str(), /*replace=*/0);
  const LaunchPlan plan = plan_launch(flags.request);
  if (!flags.dry_run) return supervise(plan, flags.supervision);
  Console(stdout).print(printable(describe_plan(plan)) + "\n");
  return 0;
}

}  // namespace residua::cli
