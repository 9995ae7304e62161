#include "comm/cores.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/binary.h"
#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

std::optional<std::string> confinement_warning(const std::vector<CoreList>& masks) {
  std::set<int> used;
  for (const CoreList& mask : masks) used.insert(mask.begin(), mask.end());
  const int online = online_processors();
  constexpr std::size_t threads_per_core = 2;
  if (masks.front().size() > threads_per_core || 2 * std::ssize(used) >= online)
    return std::nullopt;
  return fmt::format("the launcher confines the ranks on {} to {} of its {} processors. {}",
                     host_name(), used.size(), online,
                     variable("SLURM_JOB_ID") ? "For more, ask for --cpus-per-task, of srun too."
                                              : "For more, give mpirun --bind-to none.");
}

/// Warns of a rank that may use none of the cores near its GPU, while another rank may.
std::optional<std::string> distance_warning(const std::vector<CoreClaim>& claims,
                                            const Topology& topology) {
  CoreList all;
  for (const CoreClaim& claim : claims) all.insert(all.end(), claim.mask.begin(), claim.mask.end());
  for (const auto& [mask, gpu] : claims) {
    if (!topology.near_device(mask, gpu).empty() || topology.near_device(all, gpu).empty())
      continue;
    return fmt::format(
        "the launcher binds a rank on {} to the cores {}, far from its GPU at {}. Leave the "
        "binding to Residua, with residua launch, srun --cpu-bind=none or mpirun --bind-to none.",
        host_name(), describe_cores(mask), gpu);
  }
  return std::nullopt;
}

}  // namespace

CoreShare share_cores(const std::vector<CoreList>& masks, std::size_t own) {
  const CoreList& mine = masks[own];
  // A processor that n ranks may use counts as 1/n for each of them.
  double fair_share = 0;
  for (const int core : mine) {
    fair_share += 1.0 / static_cast<double>(std::ranges::count_if(masks, [&](const CoreList& mask) {
                    return std::ranges::count(mask, core) > 0;
                  }));
  }
  const Index same_mask = std::ranges::count(masks, mine);
  const Index each = std::ssize(mine) / same_mask;
  const bool no_other_overlap = std::abs(fair_share * static_cast<double>(same_mask) -
                                         static_cast<double>(mine.size())) < 1e-6;
  if (!no_other_overlap || each == 0)
    return {mine, std::max(static_cast<int>(fair_share + 1e-6), 1)};
  // All get equally many, even if some stay idle, because a step takes as long as its slowest rank.
  const auto first =
      mine.begin() + std::ssize(mine) *
                         std::count(masks.begin(), masks.begin() + static_cast<Index>(own), mine) /
                         same_mask;
  return {{first, first + each}, static_cast<int>(each)};
}

CoreList share_near_gpus(const CoreList& mask, const std::vector<CoreList>& near, std::size_t own,
                         const Topology& topology) {
  const std::size_t each = mask.size() / near.size();
  std::vector<CoreList> in_socket;
  in_socket.reserve(near.size());
  for (const CoreList& cores : near) in_socket.push_back(topology.in_sockets_of(mask, cores));
  std::vector<CoreList> parts(near.size());
  std::set<int> taken;
  for (const auto& choices : {near, in_socket, std::vector(near.size(), mask)}) {
    for (std::size_t rank = 0; rank < parts.size(); ++rank) {
      CoreList free = choices[rank];
      std::erase_if(free, [&](int core) { return taken.contains(core); });
      // The ranks that have the same choice and are still short of cores divide it equally.
      std::size_t rivals = 1;
      for (std::size_t later = rank + 1; later < parts.size(); ++later)
        rivals += choices[later] == choices[rank] && parts[later].size() < each ? 1 : 0;
      const bool enough_for_all = choices[rank] == mask;
      free.resize(std::min(each - parts[rank].size(), free.size() / (enough_for_all ? 1 : rivals)));
      taken.insert(free.begin(), free.end());
      parts[rank].insert(parts[rank].end(), free.begin(), free.end());
    }
  }
  return parts[own];
}

CoreShare without_sibling_threads(const CoreShare& share, const Topology& topology) {
  const CoreList cores = topology.one_for_each_core(share.cores);
  const int threads = std::min(share.threads, static_cast<int>(cores.size()));
  return {share.threads == std::ssize(share.cores) ? cores : CoreList(), threads};
}

CoreAssignment plan_cores(const std::vector<CoreClaim>& claims, std::size_t own,
                          const Topology& topology) {
  std::vector<CoreList> masks;
  std::vector<CoreList> near;
  for (const auto& [mask, gpu] : claims) {
    masks.push_back(mask);
    near.push_back(topology.near_device(mask, gpu));
  }
  CoreAssignment assignment{share_cores(masks, own), confinement_warning(masks)};
  if (!assignment.warning) assignment.warning = distance_warning(claims, topology);
  const bool one_mask = std::ranges::count(masks, masks[own]) == std::ssize(masks);
  if (one_mask && masks[own].size() >= masks.size() &&
      !std::ranges::all_of(near, &CoreList::empty)) {
    assignment.share.cores = share_near_gpus(masks[own], near, own, topology);
  }
  return assignment;
}

CoreAssignment assign_cores(World& world, const std::string& gpu_address, bool bind) {
  const std::vector<int> neighbours = world.neighbours();
  const double own_quota = core_quota(static_cast<int>(neighbours.size())).value_or(INFINITY);
  const std::vector<std::string> all = world.gather(
      pack_strings({std::string(bytes_in(own_processors())), gpu_address, bytes_of(own_quota)}));
  std::vector<CoreClaim> claims;
  for (const int rank : neighbours) {
    const std::vector<std::string> fields = unpack_strings(all[rank]);
    claims.push_back({values_in<CoreList>(fields[0]), fields[1]});
  }
  CoreAssignment assignment = plan_cores(claims, world.local_rank());
  // Only a job's first node knows its tasks, and the others may count too few cores.
  const double quota = std::min(read_cgroup_limits().cores.value_or(INFINITY),
                                std::max(own_quota, number_at<double>(unpack_strings(all[0])[2])));
  assignment.share.threads = static_cast<int>(std::clamp<double>(
      quota / static_cast<double>(neighbours.size()), 1, assignment.share.threads));
  if (bind) {
    bind_to(assignment.share.cores);
  } else {
    assignment.share.cores = claims[world.local_rank()].mask;
  }
  return assignment;
}

std::string describe_cores(const CoreList& cores) {
  return format_ranges({cores.begin(), cores.end()});
}

}  // namespace residua
