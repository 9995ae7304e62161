// Judges the nodes and the job as a whole. The judge_*.cpp files judge the devices, their health
// and the network.
#include "diagnose/judgement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace residua {
namespace {

/// Says which accelerators the node has, as in "4 AMD GPUs".
std::string describe_accelerators(const std::vector<std::string>& makers) {
  std::vector<std::string> kinds;
  for (const std::string& maker : std::set(makers.begin(), makers.end())) {
    const Index count = std::ranges::count(makers, maker);
    kinds.push_back(fmt::format("{} {} GPU{}", count, maker, count == 1 ? "" : "s"));
  }
  return join(kinds, " and ");
}

void judge_accelerators(NodeFinding& node, const Evidence& first, Index working,
                        const Expectations& expectations) {
  if (expectations.only_cpus || expectations.gpus) return;
  std::vector<std::string> undriven = first.accelerators;
  // A control group may hide some of a maker's GPUs, so it is enough that one works.
  if (working > 0) {
    std::erase_if(undriven, [&](const std::string& maker) {
      return first.maker.empty() || maker == first.maker;
    });
  }
  if (!undriven.empty()) {
    node.add(Verdict::inconclusive, fmt::format("has {} that Residua cannot drive; --device cpu or "
                                                "--expect-gpus judges the node without them",
                                                describe_accelerators(undriven)));
  } else if (std::ssize(first.accelerators) > working && !expectations.of_one_rank) {
    node.add(Verdict::pass, fmt::format("the job sees {} of its {}", working,
                                        describe_accelerators(first.accelerators)));
  }
}

void judge_gpus(NodeFinding& node, const std::vector<const Evidence*>& devices,
                const Expectations& expectations) {
  const Index expected = expectations.gpus.value_or(0);
  // A batch system may show each rank only its own GPU.
  std::set<std::string> failures;
  Index working = 0;
  Index tested = 0;
  for (const Evidence* device : devices) {
    failures.insert(device->gpu_failures.begin(), device->gpu_failures.end());
    working = std::max(working, device->working_gpus);
    tested += device->device_uuid.empty() ? 0 : 1;
  }
  working = std::max(working, tested);
  for (const std::string& failure : failures) node.add(Verdict::fail, failure);
  const Index wanted = expectations.gpus.value_or(expectations.only_cpus ? 0 : working);
  if (working < expected) {
    node.add(Verdict::fail, fmt::format("{} of the {} expected GPUs work", working, expected));
  } else if (tested < wanted && !expectations.of_one_rank) {
    node.add(Verdict::inconclusive,
             fmt::format("{} of its {} GPUs were tested; start a rank for each", tested, working));
  } else if (tested < working && failures.empty()) {
    node.add(Verdict::pass, fmt::format("{} of its {} GPUs were tested", tested, working));
  }
  judge_accelerators(node, *devices.front(), working, expectations);
  for (const std::string& problem : devices.front()->driver_problems)
    node.add(Verdict::pass, problem);
}

void sum_speeds(NodeFinding& node, const std::vector<const Evidence*>& devices) {
  double alone = 0;
  double busy = 0;
  for (const Evidence* device : devices) {
    if (device->alone.empty() || !device->failures.empty()) return;
    alone += std::exp(speed_from(device->alone).value);
    busy +=
        std::exp(speed_from(device->with_node.empty() ? device->alone : device->with_node).value);
  }
  node.images_per_second = busy;
  node.efficiency = busy / alone;
}

void judge_nodes(Diagnosis& diagnosis) {
  const std::vector<Evidence>& all = diagnosis.evidence.devices;
  std::map<std::string, std::vector<std::size_t>> by_host;
  for (std::size_t i = 0; i < all.size(); ++i) by_host[all[i].host].push_back(i);
  for (const auto& [host, positions] : by_host) {
    NodeFinding& node = diagnosis.nodes.emplace_back();
    node.subject = host;
    node.devices = positions;
    std::vector<const Evidence*> devices;
    devices.reserve(positions.size());
    for (const std::size_t i : positions) devices.push_back(&all[i]);
    judge_gpus(node, devices, diagnosis.expectations);
    sum_speeds(node, devices);
    if (devices.front()->crowded)
      node.add(Verdict::pass, "its ranks share cores, which lowers their joint speed");
  }
}

// There is only one mean wait for each rank, and no interval, so a long wait is at worst
// inconclusive.
void judge_input(Diagnosis& diagnosis, const JointRun& run) {
  for (const std::string& failure : run.failures)
    diagnosis.job.add(Verdict::fail, "with real input: " + failure);
  std::vector<double> sorted = run.input_seconds;
  std::ranges::sort(sorted);
  for (std::size_t rank = 0; sorted.size() > 1 && rank < sorted.size(); ++rank) {
    const double own = run.input_seconds[rank];
    const double excess = (own - median_of_others(sorted, own)) / mean_of(run.step_seconds);
    if (excess <= diagnosis.expectations.tolerance) continue;
    diagnosis.devices[rank].add(
        Verdict::inconclusive,
        fmt::format("waits {:.0f}% of a step longer for input than its peers", 100 * excess));
  }
}

void judge_together(Diagnosis& diagnosis, const JointRun& run) {
  for (const std::string& failure : run.failures)
    diagnosis.job.add(Verdict::fail, "all together: " + failure);
  if (!run.failures.empty()) return;
  double alone = 0;
  for (const DeviceFinding& device : diagnosis.devices)
    alone += device.images_per_second.value_or(0);
  diagnosis.scaling_efficiency = run.images_per_second / alone;
  const std::optional<Baseline>& baseline = diagnosis.expectations.baseline;
  if (!baseline || !baseline->joint_speed || baseline->ranks != std::ssize(diagnosis.devices))
    return;
  judge_speed(diagnosis.job,
              change_of(speed_from(run) - *baseline->joint_speed, Confidence::percent95),
              diagnosis.expectations.tolerance, "the baseline with all ranks together");
}

/// Judges what a lost job has left undone.
void judge_progress(Diagnosis& diagnosis) {
  const ClusterEvidence& evidence = diagnosis.evidence;
  if (const auto& phase = evidence.unfinished_phase)
    diagnosis.job.add(Verdict::inconclusive, fmt::format("it did not get past: {}", *phase));
  if (!evidence.absent_ranks.empty()) {
    diagnosis.job.add(Verdict::fail,
                      fmt::format("no result from rank {}", format_ranges(evidence.absent_ranks)));
  }
  const auto progress = [](const Evidence& device) { return device.phases.size(); };
  const std::size_t most = progress(*std::ranges::max_element(evidence.devices, {}, progress));
  for (std::size_t i = 0; i < evidence.devices.size(); ++i) {
    if (progress(evidence.devices[i]) < most)
      diagnosis.devices[i].add(Verdict::inconclusive, "it stopped before the others did");
  }
}

/// Gives each node the verdict of its worst device, and the whole that of its worst node.
void sum_verdicts(Diagnosis& diagnosis) {
  const ClusterEvidence& evidence = diagnosis.evidence;
  const auto failed = [](const std::optional<JointRun>& run) {
    return run && !run->failures.empty();
  };
  // Any node may be the cause of these.
  const bool unexplained = evidence.unfinished_phase || !evidence.absent_ranks.empty() ||
                           failed(evidence.together) || failed(evidence.with_input);
  diagnosis.verdict = diagnosis.job.verdict;
  for (NodeFinding& node : diagnosis.nodes) {
    for (const std::size_t i : node.devices)
      node.verdict = worse_of(node.verdict, diagnosis.devices[i].verdict);
    if (unexplained && node.verdict == Verdict::pass)
      node.add(Verdict::inconclusive,
               "nothing was found, but the job's own checks did not succeed");
    diagnosis.verdict = worse_of(diagnosis.verdict, node.verdict);
  }
}

/// Makes the job inconclusive if its ranks could not be checked together.
void judge_coverage(Diagnosis& diagnosis) {
  const std::vector<Evidence>& devices = diagnosis.evidence.devices;
  const Evidence& first = devices.front();
  const auto unlike = std::ranges::find_if(
      devices, [&](const Evidence& device) { return !device.can_train_with(first); });
  if (unlike == devices.end()) return;
  const auto is_gpu = [](const Evidence& device) { return !device.device_uuid.empty(); };
  for (NodeFinding& node : diagnosis.nodes) {
    const Evidence& own = devices[node.devices.front()];
    if (!is_gpu(own) && own.failures.empty() && std::ranges::any_of(devices, is_gpu))
      node.add(Verdict::inconclusive, "it ran on its processors, while other nodes have GPUs");
  }
  diagnosis.job.add(
      Verdict::inconclusive,
      fmt::format("{} ran on {} and {} on {}, or other work, so they could not train together",
                  first.host, first.device, unlike->host, unlike->device));
}

}  // namespace

Diagnosis judge(ClusterEvidence evidence, const Expectations& expectations) {
  Diagnosis diagnosis{std::move(evidence), expectations};
  diagnosis.devices = judge_devices(diagnosis.evidence.devices, expectations);
  judge_nodes(diagnosis);
  judge_health(diagnosis);
  judge_network(diagnosis);
  judge_progress(diagnosis);
  judge_coverage(diagnosis);
  if (diagnosis.evidence.together) judge_together(diagnosis, *diagnosis.evidence.together);
  if (diagnosis.evidence.with_input) judge_input(diagnosis, *diagnosis.evidence.with_input);
  sum_verdicts(diagnosis);
  return diagnosis;
}

}  // namespace residua
