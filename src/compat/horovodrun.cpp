// Stands in for horovodrun. Its hosts become a LaunchRequest, and its other flags become
// environment variables that the ranks read.
#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/version.h"
#include "compat/log.h"
#include "compat/tools.h"

namespace residua::compat {
namespace {

void choose_interfaces(Flags& flags, LaunchTranslation& launch) {
  Words names = flags.list("network-interface");
  std::ranges::move(flags.list("network-interfaces"), std::back_inserter(names));
  if (names.empty()) return;
  for (const char* variable : {"NCCL_SOCKET_IFNAME", "OMPI_MCA_btl_tcp_if_include"}) {
    launch.variables[variable] = join(names, ",");
  }
  launch.variables["HYDRA_IFACE"] = split(names.front(), ',').front();
}

void choose_tuning(Flags& flags, std::map<std::string, std::string>& variables) {
  if (const auto size = flags.integer("fusion-threshold-mb", 0, 1 << 20)) {
    variables["HOROVOD_FUSION_THRESHOLD"] = std::to_string(std::max<Index>(*size << 20, 1));
  }
  if (const auto file = flags.text("timeline-filename")) variables["HOROVOD_TIMELINE"] = *file;
  if (const auto seconds = flags.integer("stall-check-shutdown-time-seconds", 0)) {
    variables["HOROVOD_STALL_SHUTDOWN_TIME_SECONDS"] = std::to_string(*seconds);
  }
  if (flags.on("no-stall-check")) variables["HOROVOD_STALL_SHUTDOWN_TIME_SECONDS"] = "365d";
  if (flags.on("tcp")) variables["NCCL_IB_DISABLE"] = "1";
}

}  // namespace

Flags horovodrun_flags(const Words& arguments) {
  Flags flags;
  flags.honour(
      "num-proc|np hosts|H hostfile gloo? mpi? ssh-port|p ssh-identity-file|i network-interface* "
      "network-interfaces+ output-filename prefix-output-with-timestamp|prefix-timestamp? mpi-args "
      "binding-args tcp? version|v? check-build|cb? fusion-threshold-mb timeline-filename "
      "no-stall-check? stall-check-shutdown-time-seconds");
  flags.note(
      "cycle-time-ms cache-capacity hierarchical-allreduce? no-hierarchical-allreduce? "
      "hierarchical-allgather? no-hierarchical-allgather? torus-allreduce? no-torus-allreduce? "
      "autotune? no-autotune? autotune-log-file autotune-warmup-samples autotune-steps-per-sample "
      "autotune-bayes-opt-max-samples autotune-gaussian-process-noise timeline-mark-cycles? "
      "no-timeline-mark-cycles? stall-check? stall-check-warning-time-seconds gloo-timeout-seconds "
      "mpi-threads-disable? no-mpi-threads-disable? num-nccl-streams thread-affinity config-file",
      "it only tuned Horovod.");
  flags.note(
      "start-timeout disable-cache? verbose? log-level log-without-timestamp|log-hide-timestamp? "
      "log-with-timestamp|no-log-hide-timestamp?",
      "MPI's launcher starts the ranks, and keeps its own log.");
  flags.refuse("jsrun?", "start the tool with jsrun itself, in horovodrun's place.");
  flags.refuse(
      "host-discovery-script min-np|min-num-proc max-np|max-num-proc slots-per-host reset-limit "
      "blacklist-cooldown-range+ elastic-timeout=600",
      "a job keeps its ranks. Use residua launch --max-restarts to go on after one is lost.");
  parse_as_argparse(flags, arguments, /*takes_command=*/true);
  return flags;
}

LaunchTranslation translate_horovodrun(Flags& flags) {
  LaunchTranslation launch;
  if (flags.on("version") || flags.on("check-build")) {
    launch.answer = fmt::format("Residua {}, with MPI as its controller and NCCL between GPUs",
                                program_version());
    return launch;
  }
  LaunchRequest& request = launch.request;
  request.ranks = flags.count("np", 1, max_ranks);
  request.command = flags.command;
  if (request.command.empty())
    fail_usage("the command is missing, as in: horovodrun -np 2 tf_cnn_benchmarks.py.");
  const auto hosts = flags.text("hosts");
  const auto hostfile = flags.text("hostfile");
  if (hosts && hostfile) fail_usage("-H and --hostfile both give the hosts.", Remedy("Keep one."));
  if (hosts) request.hosts = parse_hosts(*hosts, "-H");
  if (hostfile) request.hosts = read_hostfile(*hostfile);
  // Without hosts, horovodrun stays on this one, even in a batch job.
  if (request.hosts.empty()) request.ranks_per_node = request.ranks;
  request.ssh_port = flags.integer("ssh-port", 1, 65535);
  request.ssh_key = flags.text("ssh-identity-file");
  for (const char* name : {"mpi-args", "binding-args"}) {
    std::ranges::move(split_as_shell(flags.text(name).value_or("")),
                      std::back_inserter(request.launcher_arguments));
  }

  const bool gloo = flags.on("gloo");
  if (flags.on("mpi") && gloo)
    fail_usage("--gloo and --mpi exclude each other.", Remedy("Keep one."));
  if (gloo)
    launch.notices.emplace_back(
        "--gloo: the ranks run over MPI instead, with Gloo's line prefixes.");
  launch.variables[line_tags_variable] = gloo ? "gloo" : "mpi";
  if (flags.on("prefix-timestamp")) launch.variables[line_times_variable] = "1";
  if (const auto folder = flags.text("output-filename"))
    launch.variables[line_copies_variable] = std::filesystem::absolute(*folder);
  choose_interfaces(flags, launch);
  choose_tuning(flags, launch.variables);
  std::ignore = flags.on("print-native");
  return launch;
}

}  // namespace residua::compat
