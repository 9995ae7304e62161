#include "comm/launch/plan.h"

#include <unistd.h>

#include <algorithm>

#include "base/batch_job.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "comm/launch/child.h"
#include "comm/launch_environment.h"
#include "comm/mpi_link.h"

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

/// Returns 0 if the job is not one on GPUs. The batch system's word comes first, since this host
/// may be a login node.
Index gpus_per_node(const LaunchRequest& request, Index nodes) {
  if (!request.count_gpus) return 0;
  const std::optional<Index> granted = granted_gpus_per_node(nodes);
  return granted ? *granted : request.count_gpus();
}

/// Gives each GPU a rank, unless the job has asked for fewer `tasks`.
Index default_ranks(const LaunchRequest& request, Index nodes, std::optional<Index> tasks) {
  const Index gpus = nodes * gpus_per_node(request, nodes);
  return gpus > 0 ? std::min(gpus, tasks.value_or(gpus)) : tasks.value_or(nodes);
}

Placement place_in_pbs_job(const LaunchRequest& request, const HostList& hosts) {
  // A job that asks for no MPI processes has one line for each node.
  const Index slots = total_slots(hosts);
  const auto tasks = slots > std::ssize(hosts) ? std::optional(slots) : std::nullopt;
  const Index ranks =
      request.ranks ? *request.ranks : default_ranks(request, std::ssize(hosts), tasks);
  return {ranks,
          !request.ranks && ranks == slots ? hosts : spread_over(hosts, ranks),
          {},
          request.remote_shell ? request.remote_shell : pbs_shell()};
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
    const Index ranks = request.ranks
                            ? *request.ranks
                            : default_ranks(request, *nodes, number_variable("SLURM_NTASKS"));
    return {ranks, {}, divide_up(ranks, *nodes)};
  }
  if (const auto file = variable("PBS_NODEFILE"))
    return place_in_pbs_job(request, read_hostfile(*file));
  const Index ranks = request.ranks ? *request.ranks : gpus_per_node(request, 1);
  if (ranks == 0)
    fail_usage("-np is missing.", Remedy("Say how many ranks to start, as in -np 4."));
  return {ranks, {}};
}

void add(LaunchPlan& plan, const Words& words) {
  plan.arguments.insert(plan.arguments.end(), words.begin(), words.end());
}

/// Open MPI gives other hosts only the variables that it is told to.
void forward_variables(LaunchPlan& plan) {
  // CUDA_VISIBLE_DEVICES stays behind, because a batch system sets it for each node.
  constexpr std::array prefixes{"RESIDUA_",
                                "NCCL_",
                                "UCX_",
                                "FI_",
                                "OMP_",
                                "CUDNN_",
                                "DNNL_",
                                "ONEDNN_",
                                "XDG_CACHE",
                                "HF_",
                                "HOROVOD_",
                                "ZE_",
                                "ZES_",
                                "OCL_ICD_",
                                "OPENCL_VENDOR_PATH",
                                "CUDA_DEVICE_ORDER",
                                "SSL_CERT_",
                                "CURL_CA_BUNDLE"};
  for (const std::string& name : variable_names()) {
    const auto begins = [&](const char* start) { return name.starts_with(start); };
    if (name == "PATH" || name == "LD_LIBRARY_PATH" || lowercase(name).ends_with("_proxy") ||
        std::ranges::any_of(prefixes, begins)) {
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
  // Intel's launcher would bind by a rank's number, which says nothing about where its GPU is.
  const auto is_pinning = [](const std::string& name) { return name.starts_with("I_MPI_PIN"); };
  if (intel && std::ranges::none_of(variable_names(), is_pinning))
    add(plan, {"-genv", "I_MPI_PIN", "off"});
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

/// Cray's PALS has no count of slots for each host, and fills the hosts in turn.
void add_pals_flags(const Placement& where, LaunchPlan& plan) {
  // PALS would otherwise copy the program to each node, away from the libraries beside it.
  add(plan, {"-n", std::to_string(where.ranks), "--cpu-bind", "none", "--no-transfer"});
  if (where.ranks_per_node) add(plan, {"--ppn", std::to_string(*where.ranks_per_node)});
  if (where.hosts.empty()) return;
  const Index each = where.hosts.front().slots;
  Words names;
  for (const auto& [host, slots] : where.hosts) {
    if (slots > each || (slots < each && host != where.hosts.back().host)) {
      fail_usage("Cray's mpiexec cannot place the ranks as {}.", format_hosts(where.hosts),
                 Remedy("Give every host but the last the same number."));
    }
    names.push_back(host == "localhost" ? host_name() : host);
  }
  add(plan, {"--ppn", std::to_string(each), "--hosts", join(names, ",")});
}

/// Returns the value of srun's --mpi that suits the MPI library, unless the user or the site has
/// chosen one.
std::optional<std::string> srun_mpi_plugin() {
  if (variable("SLURM_MPI_TYPE")) return std::nullopt;
  if (const auto scontrol = find_program("scontrol")) {
    for (const std::string& line : lines_with_text(output_of({*scontrol, "show", "config"}))) {
      const std::string_view value = trim(split(line, '=').back());
      if (line.starts_with("MpiDefault") && value != "none" && value != "(null)")
        return std::nullopt;
    }
  }
  return installed_mpi_family() == MpiFamily::mpich ? "pmi2" : "pmix";
}

void add_srun_flags(const LaunchRequest& request, const Placement& where, LaunchPlan& plan) {
  add(plan, {"--ntasks", std::to_string(where.ranks), "--kill-on-bad-exit"});
  if (const auto plugin = srun_mpi_plugin()) add(plan, {"--mpi=" + *plugin});
  if (const auto each = request.ranks_per_node) {
    add(plan, {"--nodes", std::to_string(divide_up(where.ranks, *each)), "--ntasks-per-node",
               std::to_string(*each)});
  }
  // The ranks divide the job's cores, which may have been asked for as fewer and larger tasks.
  const Index each = request.ranks_per_node.value_or(where.ranks_per_node.value_or(where.ranks));
  if (const auto cores = number_variable("SLURM_CPUS_PER_TASK")) {
    const Index share = granted_cores(static_cast<int>(each)).value_or(*cores) / each;
    add(plan, {"--cpus-per-task", std::to_string(std::max<Index>(1, std::min(share, *cores)))});
  }
  // Slurm binds by a task's number, which says nothing about where its GPU is.
  if (request.count_gpus && granted_gpus_per_node(1).has_value()) add(plan, {"--cpu-bind=none"});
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
    add_srun_flags(request, where, plan);
  } else if (version.starts_with("mpiexec version")) {
    add_pals_flags(where, plan);
  } else {
    fail_usage(in_file(*launcher),
               "is not the launcher of Open MPI, the MPICH family or Cray's PALS.",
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
