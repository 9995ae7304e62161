#include "base/batch_job.h"

#include <algorithm>
#include <fstream>
#include <set>
#include <vector>

#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

/// Returns a host's name for each of a PBS job's slots. Only the job's first node has the file.
std::vector<std::string> pbs_slots() {
  std::vector<std::string> hosts;
  std::ifstream file(variable("PBS_NODEFILE").value_or(""));
  for (std::string host; file >> host;) hosts.push_back(short_host_name(host));
  return hosts;
}

/// Adds up the counts in Slurm's list of GPUs, such as "4" or "a100:2,v100:2".
Index count_in_gpu_list(const char* name) {
  const std::string list = variable(name).value_or("");
  Index count = 0;
  for (const std::string_view entry : split(list, ','))
    count += parse_integer(split(entry, ':').back()).value_or(0);
  return count;
}

}  // namespace

std::optional<Index> count_for_first_node(const char* name) {
  const std::string counts = variable(name).value_or("");
  return parse_integer(counts.substr(0, counts.find_first_of("(,")));
}

std::optional<std::string> batch_job_id() {
  const auto slurm = variable("SLURM_JOB_ID");
  return slurm ? slurm : variable("PBS_JOBID");
}

// Both systems give the cores of one task, and a job may have several tasks on a host.
std::optional<Index> granted_cores(int ranks_on_host) {
  if (const auto each = number_variable("SLURM_CPUS_PER_TASK"); each > 0) {
    return *each * count_for_first_node("SLURM_TASKS_PER_NODE").value_or(ranks_on_host);
  }
  if (const auto each = number_variable("NCPUS"); each > 0) {
    const Index slots = std::ranges::count(pbs_slots(), short_host_name(host_name()));
    return *each * (slots > 0 ? slots : ranks_on_host);
  }
  return std::nullopt;
}

std::optional<Index> granted_gpus_per_node(Index nodes) {
  const Index total = count_in_gpu_list("SLURM_GPUS");
  const Index here = count_in_gpu_list("SLURM_GPUS_ON_NODE");
  if (total > 0 && here > 0 && total != here * nodes) return 0;
  // PBS_NGPUS is not PBS's own. NCI's Gadi sets it to the whole job's count.
  for (const Index count : {count_in_gpu_list("SLURM_GPUS_PER_NODE"), here, total / nodes,
                            count_in_gpu_list("PBS_NGPUS") / nodes}) {
    if (count > 0) return count;
  }
  return std::nullopt;
}

std::optional<Index> own_node_in_job() {
  if (const auto node = number_variable("SLURM_NODEID")) return node;
  std::set<std::string> earlier;
  for (const std::string& host : pbs_slots()) {
    if (host == short_host_name(host_name())) return std::ssize(earlier);
    earlier.insert(host);
  }
  return number_variable("PBS_NODENUM");
}

std::string short_host_name(const std::string& host) {
  const bool is_address = host.find_first_not_of("0123456789.") == std::string::npos;
  return is_address ? host : host.substr(0, host.find('.'));
}

}  // namespace residua
