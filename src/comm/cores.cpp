#include "comm/cores.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/binary.h"
#include "base/environment.h"
#include "base/machine.h"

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

CoreShare without_sibling_threads(const CoreShare& share, const Topology& topology) {
  const CoreList cores = topology.one_for_each_core(share.cores);
  const int threads = std::min(share.threads, static_cast<int>(cores.size()));
  return {share.threads == std::ssize(share.cores) ? cores : CoreList(), threads};
}

CoreAssignment assign_cores(World& world, bool bind) {
  const std::vector<std::string> all = world.gather(std::string(bytes_in(own_processors())));
  const std::vector<int> neighbours = world.neighbours();
  std::vector<CoreList> masks;
  masks.reserve(neighbours.size());
  for (const int rank : neighbours) masks.push_back(values_in<CoreList>(all[rank]));
  const std::size_t own = std::ranges::find(neighbours, world.rank()) - neighbours.begin();
  CoreAssignment assignment{share_cores(masks, own), confinement_warning(masks),
                            static_cast<int>(own)};
  if (const auto quota = read_cgroup_limits().cores) {
    const int part = static_cast<int>(*quota / static_cast<double>(neighbours.size()));
    assignment.share.threads = std::clamp(part, 1, assignment.share.threads);
  }
  if (bind) {
    bind_to(assignment.share.cores);
  } else {
    assignment.share.cores = masks[own];
  }
  return assignment;
}

std::string describe_cores(CoreList cores) {
  std::ranges::sort(cores);
  std::string text;
  for (std::size_t first = 0, last = 0; first < cores.size(); first = ++last) {
    while (last + 1 < cores.size() && cores[last + 1] == cores[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", cores[first]);
    if (last > first) text += fmt::format("-{}", cores[last]);
  }
  return text;
}

}  // namespace residua
