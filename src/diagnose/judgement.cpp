// Judges the nodes and the job as a whole. judge_devices.cpp judges the devices.
#include "diagnose/judgement.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace residua {
namespace {

/// A network's speed varies more than a device's, and its faults cost half or more.
constexpr double min_link_tolerance = 0.25;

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
  const bool gpus_wanted = expected > 0 || (working > 0 && !expectations.only_cpus);
  if (working < expected) {
    node.add(Verdict::fail, fmt::format("{} of the {} expected GPUs work", working, expected));
  } else if (std::ssize(devices) < expected || (tested == 0 && gpus_wanted)) {
    node.add(Verdict::inconclusive,
             fmt::format("{} of its {} GPUs were tested; start a rank for each", tested, working));
  } else if (tested < working && failures.empty()) {
    node.add(Verdict::pass, fmt::format("{} of its {} GPUs were tested", tested, working));
  }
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

// Judges each node by the better of its two links. A slow node slows both of its own, but leaves
// each neighbour a good one, so the blame falls on the right node.
void judge_links(Diagnosis& diagnosis) {
  std::map<std::string, Estimate> best;
  std::map<std::string, std::string> wrong_with;
  for (const LinkTiming& link : diagnosis.evidence.links) {
    const Estimate speed = speed_from(link.bytes_per_second);
    for (const std::string& host : {link.host, link.other_host}) {
      if (!best.contains(host) || speed.value > best[host].value) best[host] = speed;
      if (!link.sums_right) wrong_with[host] = host == link.host ? link.other_host : link.host;
    }
  }
  std::vector<double> levels;
  levels.reserve(best.size());
  for (const auto& [host, speed] : best) levels.push_back(speed.value);
  std::ranges::sort(levels);
  const double tolerance = std::max(diagnosis.expectations.tolerance, min_link_tolerance);
  const std::optional<Baseline>& baseline = diagnosis.expectations.baseline;
  for (NodeFinding& node : diagnosis.nodes) {
    if (!best.contains(node.subject)) continue;
    const Estimate& own = best[node.subject];
    const auto weigh = [&](double level, const char* peer) {
      judge_speed(node, change_of(own - Estimate{level}, Confidence::percent95), tolerance, peer);
    };
    if (wrong_with.contains(node.subject))
      node.add(Verdict::fail, "wrong sums over the network with " + wrong_with[node.subject]);
    if (best.size() > 2) weigh(median_of_others(levels, own.value), "its peers' network speed");
    if (baseline && baseline->link_bytes_per_second)
      weigh(std::log(*baseline->link_bytes_per_second), "the baseline's network speed");
  }
}

void judge_nodes(Diagnosis& diagnosis) {
  std::map<std::string, std::vector<const Evidence*>> by_host;
  for (const Evidence& device : diagnosis.evidence.devices) by_host[device.host].push_back(&device);
  for (const auto& [host, devices] : by_host) {
    NodeFinding& node = diagnosis.nodes.emplace_back();
    node.subject = host;
    judge_gpus(node, devices, diagnosis.expectations);
    sum_speeds(node, devices);
    if (devices.front()->crowded)
      node.add(Verdict::pass, "its ranks share cores, which lowers their joint speed");
  }
  judge_links(diagnosis);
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

/// Makes the job inconclusive if some of what was meant to be checked was not.
void judge_coverage(Diagnosis& diagnosis) {
  const std::vector<Evidence>& devices = diagnosis.evidence.devices;
  if (const auto& phase = diagnosis.evidence.unfinished_phase)
    diagnosis.job.add(Verdict::inconclusive, fmt::format("it did not get past: {}", *phase));
  const Evidence& first = devices.front();
  const auto unlike = std::ranges::find_if(
      devices, [&](const Evidence& device) { return !device.can_train_with(first); });
  if (unlike == devices.end()) return;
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
  judge_coverage(diagnosis);
  if (diagnosis.evidence.together) judge_together(diagnosis, *diagnosis.evidence.together);
  if (diagnosis.evidence.with_input) judge_input(diagnosis, *diagnosis.evidence.with_input);
  diagnosis.verdict = diagnosis.job.verdict;
  for (const Finding& finding : diagnosis.devices)
    diagnosis.verdict = worse_of(diagnosis.verdict, finding.verdict);
  for (const Finding& finding : diagnosis.nodes)
    diagnosis.verdict = worse_of(diagnosis.verdict, finding.verdict);
  return diagnosis;
}

}  // namespace residua
