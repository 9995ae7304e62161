// Stands in for torch.distributed.launch and torchrun. Those are started once on every node, but an
// MPI launcher only once, so node 0 starts all ranks and the other nodes exit.
#include "base/batch_job.h"
#include "base/error.h"
#include "base/text.h"
#include "comm/launch_environment.h"
#include "compat/tools.h"

namespace residua::compat {
namespace {

[[noreturn]] void refuse_outside_a_job(Flags& flags, Index nodes, Index ranks_per_node,
                                       const Words& command) {
  std::string hosts =
      fmt::format("{}:{}", flags.text("master_addr").value_or("HOST1"), ranks_per_node);
  for (Index node = 2; node <= std::min<Index>(nodes, 8); ++node)
    hosts += fmt::format(",HOST{}:{}", node, ranks_per_node);
  fail_usage("--nnodes={}: outside a Slurm or PBS job, the nodes cannot find each other.", nodes,
             Remedy("Run this once, with the hosts' names: residua launch -np {} -H {} {}",
                    nodes * ranks_per_node, shell_line({nodes > 8 ? hosts + ",..." : hosts}),
                    shell_line(command)));
}

Index node_count(Flags& flags) {
  const std::string text = flags.text("nnodes").value_or("");
  if (const auto ends = split(text, ':'); ends.size() == 2) {
    if (ends[0] != ends[1]) flags.reject("nnodes", "a job keeps its nodes. Give one number.");
    flags.set(*flags.find("nnodes"), std::string(ends[0]));
  }
  return flags.count("nnodes", 1, 10'000);
}

Index processes_per_node(Flags& flags, Index nodes) {
  const std::string text = flags.text("nproc_per_node").value_or("");
  if (text != "gpu" && text != "auto") return flags.count("nproc_per_node", 1, 100);
  const std::optional<Index> granted = granted_gpus_per_node(nodes);
  const Index gpus = granted ? *granted : count_usable_gpus(automatic_device);
  if (gpus == 0) flags.reject("nproc_per_node", "there is no GPU here. Give a number.");
  return gpus;
}

/// Returns this node's number. With a rendezvous, torchrun gets no --node_rank, and then the rank
/// from whatever started it serves, or the host's place in the batch job.
Index own_node(Flags& flags, Index nodes) {
  if (!flags.text("node_rank")) {
    if (const auto launched = find_launch_environment()) return launched->rank;
    if (const auto node = own_node_in_job()) return *node;
  }
  return flags.count("node_rank", 0, nodes - 1);
}

}  // namespace

Flags torch_launch_flags(const Words& arguments) {
  Flags flags;
  flags.honour(
      "nproc_per_node|nproc-per-node=1 nnodes=1 node_rank|node-rank no_python|no-python? "
      "module|m?");
  flags.note(
      "master_addr|master-addr master_port|master-port use_env|use-env? standalone? "
      "rdzv_backend|rdzv-backend rdzv_endpoint|rdzv-endpoint rdzv_id|rdzv-id rdzv_conf|rdzv-conf "
      "local_addr|local-addr monitor_interval|monitor-interval start_method|start-method role "
      "run_path|run-path?",
      "the ranks find each other through MPI.");
  flags.note("log_dir|log-dir|logdir redirects|r tee|t",
             "the ranks write to standard output and error.");
  flags.refuse("max_restarts|max-restarts=0", "use residua launch --max-restarts.");
  parse_as_argparse(flags, arguments, /*takes_command=*/true);
  return flags;
}

LaunchTranslation translate_torch_launch(Flags& flags) {
  if (flags.command.empty())
    fail_usage("the script is missing, as in: torch.distributed.launch torch_cifar10_resnet.py.");
  LaunchTranslation launch;
  LaunchRequest& request = launch.request;
  request.command = flags.command;
  const bool any_program = flags.on("no_python");
  if (flags.on("module")) request.command.insert(request.command.begin(), {"python", "-m"});
  if (const auto call = find_tool_call(request.command)) {
    request.command = call->arguments;
    request.command.insert(request.command.begin(), {"as", call->tool->name});
  } else if (!any_program && std::filesystem::path(flags.command.front()).filename() != "residua") {
    fail_usage(in_file(flags.command.front()), "is not a script that Residua stands in for.",
               Remedy("See residua as --help."));
  }
  const Index nodes = node_count(flags);
  const Index ranks_per_node = processes_per_node(flags, nodes);
  request.ranks = nodes * ranks_per_node;
  request.ranks_per_node = ranks_per_node;
  if (nodes > 1) std::ignore = flags.text("node_rank");
  if (flags.on("print-native") || nodes == 1) return launch;
  // Under PBS, only the first node has the node file.
  if (!in_batch_job() && !batch_job_id())
    refuse_outside_a_job(flags, nodes, ranks_per_node, request.command);
  const Index node = own_node(flags, nodes);
  launch.idle = node > 0;
  if (launch.idle)
    launch.notices.push_back(
        fmt::format("--node_rank={}: node 0 starts this node's ranks, through MPI.", node));
  return launch;
}

}  // namespace residua::compat
