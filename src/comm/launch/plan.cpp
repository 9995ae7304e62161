#include "comm/launch/plan.h"

#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "comm/launch/child.h"
#include "comm/launch_environment.h"

namespace residua {
namespace {

using Words = std::vector<std::string>;

struct Placement {
  Index ranks = 0;
  /// This is empty if the ranks run on this host, or on the nodes that Slurm gives the launcher.
  HostList hosts;
  /// This is set only under Slurm.
  std::optional<Index> ranks_per_node = {};
  std::optional<std::string> remote_shell = {};
};

/// PBS's own remote shell keeps the ranks inside the job, and needs no SSH.
std::optional<std::string> pbs_shell() { return find_program("pbs_tmrsh"); }

/// Returns ssh's extra arguments as one text. Launchers split it at blanks, and honour no quotes.
std::string ssh_arguments(const LaunchRequest& request) {
  Words words;
  if (request.ssh_port) words = {"-p", std::to_string(*request.ssh_port)};
  if (request.ssh_key && shell_word(*request.ssh_key) != *request.ssh_key) {
    fail_usage(in_file(*request.ssh_key), "a launcher cannot pass on such a name for an SSH key.",
               Remedy("Name it in ~/.ssh/config."));
  }
  if (request.ssh_key) words.insert(words.end(), {"-i", *request.ssh_key});
  return join(words, " ");
}

Placement place_by_node(Index ranks, Index ranks_per_node) {
  const Index nodes = divide_up(ranks, ranks_per_node);
  if (nodes == 1) return {ranks, in_batch_job() ? HostList{{"localhost", ranks}} : HostList{}};
  const auto check_nodes = [&](Index available) {
    if (available < nodes)
      fail_usage("{} nodes are wanted, but the job has {}.", nodes, available,
                 Remedy("Ask for more."));
  };
  if (const auto available = number_variable("SLURM_JOB_NUM_NODES")) {
    check_nodes(*available);
    return {ranks, {}, ranks_per_node};
  }
  HostList hosts = read_hostfile(variable("PBS_NODEFILE").value_or(""));
  check_nodes(std::ssize(hosts));
  hosts.resize(nodes);
  return {ranks, spread_over(hosts, ranks), {}, pbs_shell()};
}

Placement place_on_every_host(const LaunchRequest& request, Index each) {
  Placement where{each, request.hosts, {}, request.remote_shell};
  if (where.hosts.empty()) {
    if (const auto nodes = number_variable("SLURM_JOB_NUM_NODES"); nodes > 0)
      return {*nodes * each, {}, each};
    const auto file = variable("PBS_NODEFILE");
    if (!file) return {each, {}};
    where.hosts = read_hostfile(*file);
    if (!where.remote_shell) where.remote_shell = pbs_shell();
  }
  for (HostSlots& host : where.hosts) host.slots = each;
  where.ranks = total_slots(where.hosts);
  return where;
}

Placement place(const LaunchRequest& request) {
  if (request.ranks_on_every_host)
    return place_on_every_host(request, *request.ranks_on_every_host);
  if (request.ranks_per_node) return place_by_node(request.ranks.value(), *request.ranks_per_node);
  if (!request.hosts.empty()) {
    const Index ranks = request.ranks.value_or(total_slots(request.hosts));
    return {ranks, first_slots(request.hosts, ranks), {}, request.remote_shell};
  }
  if (const auto nodes = number_variable("SLURM_JOB_NUM_NODES"); nodes > 0) {
    const Index ranks = request.ranks.value_or(number_variable("SLURM_NTASKS").value_or(*nodes));
    return {ranks, {}, divide_up(ranks, *nodes)};
  }
  if (const auto file = variable("PBS_NODEFILE")) {
    const HostList hosts = read_hostfile(*file);
    const Index ranks = request.ranks.value_or(total_slots(hosts));
    return {ranks,
            request.ranks ? spread_over(hosts, ranks) : hosts,
            {},
            request.remote_shell ? request.remote_shell : pbs_shell()};
  }
  if (!request.ranks)
    fail_usage("-np is missing.", Remedy("Say how many ranks to start, as in -np 4."));
  return {*request.ranks, {}};
}

void add(LaunchPlan& plan, const Words& words) {
  plan.arguments.insert(plan.arguments.end(), words.begin(), words.end());
}

/// Open MPI gives other hosts only the variables that it is told to.
void forward_variables(LaunchPlan& plan) {
  for (const std::string& name : variable_names()) {
    const auto begins = [&](const char* start) { return name.starts_with(start); };
    if (name == "PATH" || name == "LD_LIBRARY_PATH" ||
        std::ranges::any_of(std::array{"RESIDUA_", "NCCL_", "UCX_", "FI_", "OMP_", "CUDNN_",
                                       "DNNL_", "ONEDNN_", "XDG_CACHE", "HF_", "HOROVOD_"},
                            begins)) {
      add(plan, {"-x", name});
    }
  }
  for (const auto& entry : plan.variables) {
    if (entry.first.starts_with("RESIDUA_")) add(plan, {"-x", entry.first});
  }
}

void add_open_mpi_flags(const LaunchRequest& request, const Placement& where, LaunchPlan& plan) {
  if (geteuid() == 0) add(plan, {"--allow-run-as-root"});
  const std::string mapping =
      where.ranks_per_node ? fmt::format("ppr:{}:node", *where.ranks_per_node) : "slot";
  add(plan, {"-np", std::to_string(where.ranks), "--bind-to", "none", "--map-by",
             mapping + ":OVERSUBSCRIBE"});
  if (!where.hosts.empty()) add(plan, {"-H", format_hosts(where.hosts)});
  // Open MPI 4 and 5 name these settings differently, so both names are set.
  for (const std::string prefix : {"OMPI_MCA_plm_rsh_", "PRTE_MCA_plm_ssh_"}) {
    if (where.remote_shell) plan.variables[prefix + "agent"] = *where.remote_shell;
    if (const std::string ssh = ssh_arguments(request); !ssh.empty())
      plan.variables[prefix + "args"] = ssh;
  }
  forward_variables(plan);
}

/// Open MPI's daemon on each other node is a Slurm task, so it gets the SIGTERM that ends a job,
/// and would then kill its ranks. Started through this program, it has that signal blocked.
void shield_open_mpi_daemons(const std::string& self, LaunchPlan& plan) {
  // Open MPI splits the setting at blanks.
  if (number_variable("SLURM_JOB_NUM_NODES").value_or(1) == 1 || shell_word(self) != self) return;
  for (const auto& [name, daemon] : {std::pair("PRTE_MCA_prte_launch_agent", "prted"),
                                     std::pair("OMPI_MCA_orte_launch_agent", "orted")}) {
    if (!variable(name))
      plan.variables[name] = fmt::format("{} launch {} {}", self, shield_flag, daemon);
  }
}

void add_hydra_flags(const LaunchRequest& request, const Placement& where, bool intel,
                     LaunchPlan& plan) {
  add(plan, {"-np", std::to_string(where.ranks)});
  if (where.ranks_per_node) add(plan, {"-ppn", std::to_string(*where.ranks_per_node)});
  if (!where.hosts.empty()) add(plan, {"-hosts", format_hosts(where.hosts)});
  const std::string option = intel ? "-bootstrap" : "-launcher";
  const std::string ssh = ssh_arguments(request);
  if (where.remote_shell) {
    add(plan, {option, "rsh", option + "-exec", *where.remote_shell});
  } else if (!ssh.empty()) {
    add(plan, {option, "ssh"});
  }
  if (!ssh.empty()) {
    plan.variables[intel ? "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS" : "HYDRA_LAUNCHER_EXTRA_ARGS"] =
        ssh;
  }
}

/// Intel's mpirun is a shell script that dies of any signal and passes none on. This starts the
/// program behind it, and tells that about the scheduler as the script would.
void bypass_intels_script(LaunchPlan& plan) {
  const auto hydra = find_program(
      std::filesystem::canonical(plan.arguments.front()).replace_filename("mpiexec.hydra"));
  if (!hydra) return;
  plan.arguments.front() = hydra->string();
  if (variable("PBS_ENVIRONMENT") && !variable("I_MPI_HYDRA_RMK"))
    plan.variables["I_MPI_HYDRA_RMK"] = "pbs";
  if (variable("I_MPI_HYDRA_BOOTSTRAP") || variable("I_MPI_HYDRA_BOOTSTRAP_EXEC")) return;
  if (variable("PBS_NODEFILE")) plan.variables["I_MPI_HYDRA_BOOTSTRAP"] = "pbs";
  if (variable("SLURM_JOBID")) plan.variables["I_MPI_HYDRA_BOOTSTRAP"] = "slurm";
}

std::optional<std::filesystem::path> find_launcher(const LaunchRequest& request) {
  if (request.launcher) return find_program(*request.launcher);
  for (const char* name : {"mpirun", "mpiexec"}) {
    if (auto found = find_program(name)) return found;
  }
  return variable("SLURM_JOB_ID") ? find_program("srun") : std::nullopt;
}

}  // namespace

bool in_batch_job() { return number_variable("SLURM_JOB_NUM_NODES") || variable("PBS_NODEFILE"); }

LaunchPlan plan_launch(const LaunchRequest& request) {
  const Placement where = place(request);
  if (where.ranks == 1 && request.hosts.empty() && !request.launcher) return {request.command, {}};
  const auto launcher = find_launcher(request);
  if (!launcher) {
    fail_usage("{} is not on PATH.", request.launcher.value_or("mpirun"),
               Remedy("Load an MPI's environment module, or install Open MPI or MPICH."));
  }
  if (std::ranges::count(request.command, ":") > 0) {
    fail_usage("an argument \":\" would make the launcher start another program.",
               Remedy("Leave it out."));
  }
  std::error_code ignored;
  const bool ours = std::filesystem::equivalent(request.command.front(), "/proc/self/exe", ignored);
  LaunchPlan plan{.arguments = {launcher->string()},
                  .variables = {},
                  .has_launcher = true,
                  .ends_by_itself = ours && std::ranges::count(request.command, "monitor") == 0};
  if (!where.hosts.empty()) plan.variables["RESIDUA_HOSTS"] = format_hosts(where.hosts);
  const std::string version = output_of({launcher->string(), "--version"});
  const auto says = [&](const char* word) { return version.find(word) != std::string::npos; };
  if (says("Open MPI") || says("OpenRTE")) {
    add_open_mpi_flags(request, where, plan);
    // Only if we are the ranks' program is our path known to exist on their nodes.
    if (ours) shield_open_mpi_daemons(request.command.front(), plan);
  } else if (says("HYDRA") || says("Intel(R) MPI")) {
    if (says("Intel(R) MPI")) bypass_intels_script(plan);
    add_hydra_flags(request, where, says("Intel(R) MPI"), plan);
  } else if (says("slurm") && (where.hosts.empty() || request.ranks_per_node)) {
    add(plan, {"--ntasks", std::to_string(where.ranks), "--kill-on-bad-exit"});
    if (const auto each = request.ranks_per_node) {
      add(plan, {"--nodes", std::to_string(divide_up(where.ranks, *each)), "--ntasks-per-node",
                 std::to_string(*each)});
    }
    if (const auto cores = variable("SLURM_CPUS_PER_TASK")) add(plan, {"--cpus-per-task", *cores});
  } else {
    fail_usage(in_file(*launcher), "is neither Open MPI's launcher nor of the MPICH family.",
               Remedy("Start residua with it yourself."));
  }
  add(plan, request.launcher_arguments);
  add(plan, request.command);
  return plan;
}

std::string describe_plan(const LaunchPlan& plan) {
  Words words;
  for (const auto& [name, value] : plan.variables) words.push_back(name + "=" + shell_word(value));
  for (const std::string& argument : plan.arguments) words.push_back(shell_word(argument));
  return join(words, " ");
}

}  // namespace residua
