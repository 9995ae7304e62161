// Judges each device against its peers, against the baseline and against its own earlier speed.
// Peers are devices of the same name that did the same work. A device is compared with the median
// of the others, so that neither its own speed nor one bad peer can shift the standard.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "diagnose/judgement.h"

namespace residua {
namespace {

using Speeds = std::vector<double> Evidence::*;
/// Each device's speed against its peers. A device without a peer has no value.
using Changes = std::vector<std::optional<Change>>;

/// Returns a key that is equal for devices that are peers.
std::string kind_of(const Evidence& device) {
  const Workload& work = device.workload;
  // A GPU's speed and sums do not depend on the host's threads.
  return fmt::format("{}\n{}\n{} {} {} {} {}", device.device, device.device_name,
                     device.device_uuid.empty() ? device.threads : 0, work.model, work.batch_size,
                     work.image_size, work.precision);
}

/// Groups the indices of the peers that have such speeds, and drops groups of one. For speeds taken
/// with the whole node busy, peers must also have equally many devices on their nodes.
std::vector<std::vector<std::size_t>> peer_groups(const std::vector<Evidence>& devices,
                                                  Speeds speeds) {
  const bool all_busy = speeds == &Evidence::with_node || speeds == &Evidence::soak;
  std::map<std::string, Index> on_host;
  for (const Evidence& device : devices) on_host[device.host] += (device.*speeds).empty() ? 0 : 1;
  std::map<std::pair<std::string, Index>, std::vector<std::size_t>> by_kind;
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Evidence& device = devices[i];
    if ((device.*speeds).empty() || !device.failures.empty()) continue;
    by_kind[{kind_of(device), all_busy ? on_host[device.host] : 0}].push_back(i);
  }
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [kind, members] : by_kind) {
    if (members.size() > 1) groups.push_back(std::move(members));
  }
  return groups;
}

/// Compares each speed with the peers' in the same round, so that what slows all at once cancels.
Changes compare_by_round(const std::vector<Evidence>& devices, Speeds speeds) {
  Changes changes(devices.size());
  for (const std::vector<std::size_t>& group : peer_groups(devices, speeds)) {
    std::size_t rounds = (devices[group.front()].*speeds).size();
    for (const std::size_t i : group) rounds = std::min(rounds, (devices[i].*speeds).size());
    std::map<std::size_t, std::vector<double>> ratios;
    for (std::size_t round = 0; round < rounds; ++round) {
      std::vector<double> sorted;
      sorted.reserve(group.size());
      for (const std::size_t i : group) sorted.push_back((devices[i].*speeds)[round]);
      std::ranges::sort(sorted);
      for (const std::size_t i : group) {
        const double own = (devices[i].*speeds)[round];
        ratios[i].push_back(std::log(own / median_of_others(sorted, own)));
      }
    }
    // The test is repeated after every round and for many devices, so 95% would raise false alarms.
    for (const std::size_t i : group)
      changes[i] = change_of(estimate_mean(ratios[i]), Confidence::percent99);
  }
  return changes;
}

/// Compares mean speeds, for timings that were not made in rounds. Each device's timings are cut
/// into `parts`, and only the last part counts.
Changes compare_means(const std::vector<Evidence>& devices, Speeds speeds, Index parts) {
  const auto speed_of = [&](std::size_t i) {
    const std::vector<double>& all = devices[i].*speeds;
    return speed_from({all.end() - divide_up(std::ssize(all), parts), all.end()});
  };
  Changes changes(devices.size());
  for (const std::vector<std::size_t>& group : peer_groups(devices, speeds)) {
    std::vector<double> levels;
    std::vector<double> errors;
    for (const std::size_t i : group) {
      levels.push_back(speed_of(i).value);
      errors.push_back(speed_of(i).error);
    }
    std::ranges::sort(levels);
    std::ranges::sort(errors);
    for (const std::size_t i : group) {
      const Estimate own = speed_of(i);
      const Estimate peers{median_of_others(levels, own.value), errors[errors.size() / 2],
                           own.degrees_of_freedom};
      changes[i] = change_of(own - peers, Confidence::percent99);
    }
  }
  return changes;
}

/// A device's standing among those that must agree with it bit for bit: its peers that have the
/// same libraries.
struct ChecksumVote {
  /// This counts the device itself, and is 0 if the device has no checksum.
  Index agreeing = 0;
  /// The size of the largest group that agrees on another checksum.
  Index opposing = 0;
};

std::vector<ChecksumVote> checksum_votes(const std::vector<Evidence>& devices) {
  const auto group_of = [](const Evidence& device) {
    return std::pair(kind_of(device), device.libraries);
  };
  std::map<decltype(group_of(devices.front())), std::map<std::string, Index>> counts;
  for (const Evidence& device : devices) {
    if (!device.checksum.empty()) ++counts[group_of(device)][device.checksum];
  }
  std::vector<ChecksumVote> votes;
  for (const Evidence& device : devices) {
    ChecksumVote& vote = votes.emplace_back();
    if (device.checksum.empty()) continue;
    for (const auto& [checksum, count] : counts[group_of(device)]) {
      Index& side = checksum == device.checksum ? vote.agreeing : vote.opposing;
      side = std::max(side, count);
    }
  }
  return votes;
}

/// Lists what may explain a device's slowness, with a comma before each clue.
std::string clues_of(const Evidence& device) {
  std::string clues;
  for (const std::string& reason : device.throttling) clues += ", " + reason;
  if (device.throttling.contains(throttle::heat) && device.peak_celsius)
    clues += fmt::format(", at {:.0f} °C", *device.peak_celsius);
  if (device.threads == 1 && device.running_share.value_or(1) < 0.92) {
    clues += fmt::format(", kept off its core {:.0f}% of the time",
                         100 * (1 - device.running_share.value()));
  }
  return clues;
}

void judge_checksum(Finding& finding, const ChecksumVote& vote) {
  if (vote.agreeing > vote.opposing || vote.agreeing == 0) return;
  finding.add(
      Verdict::fail,
      vote.agreeing < vote.opposing
          ? fmt::format("its checksum differs from that of {} identical devices", vote.opposing)
          : "identical devices give different checksums, and no majority says which is right");
}

void judge_soak(Finding& finding, const Evidence& device, double tolerance) {
  const Index third = std::ssize(device.soak) / 3;
  if (third < 3) return;
  const Change change =
      change_of(speed_from({device.soak.end() - third, device.soak.end()}) -
                    speed_from({device.soak.begin(), device.soak.begin() + third}),
                Confidence::percent95);
  if (change.verdict(tolerance) != Verdict::fail) return;
  // Unless a sensor reported throttling, another user of the machine is as likely a cause as heat.
  finding.add(device.throttling.empty() ? Verdict::inconclusive : Verdict::fail,
              fmt::format("{:.0f}% slower at the end of the soak than at its start{}",
                          -100 * change.value, clues_of(device)));
}

}  // namespace

void fail_shared_gpus(std::vector<Evidence>& devices) {
  std::map<std::pair<std::string, std::string>, Index> owners;
  for (Evidence& device : devices) {
    const auto [owner, first] = owners.try_emplace({device.host, device.device_uuid}, device.rank);
    if (first || device.device_uuid.empty()) continue;
    device.failures = {fmt::format("has no GPU of its own: it got that of rank {}", owner->second)};
    device.label = fmt::format("rank {}", device.rank);
    device.device_uuid.clear();
    device.checksum.clear();
    device.own.clear();
  }
}

void judge_speed(Finding& finding, const Change& change, double tolerance, const std::string& peer,
                 const std::string& clues) {
  const Verdict verdict = change.verdict(tolerance);
  if (verdict == Verdict::fail) {
    finding.add(verdict, fmt::format("{:.0f}% below {}{}", -100 * change.value, peer, clues));
  } else if (verdict == Verdict::inconclusive && finding.verdict == Verdict::pass) {
    finding.add(verdict, fmt::format("too noisy to tell: {:+.0f}% to {:+.0f}% against {}{}",
                                     100 * change.low, 100 * change.high, peer, clues));
  }
}

std::vector<DeviceFinding> judge_devices(const std::vector<Evidence>& devices,
                                         const Expectations& expectations) {
  const auto alone = compare_by_round(devices, &Evidence::alone);
  const auto with_node = compare_by_round(devices, &Evidence::with_node);
  const auto own = compare_means(devices, &Evidence::own, /*parts=*/1);
  const auto hot = compare_means(devices, &Evidence::soak, /*parts=*/3);
  const auto votes = checksum_votes(devices);
  const double tolerance = expectations.tolerance;
  std::vector<DeviceFinding> findings(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Evidence& device = devices[i];
    DeviceFinding& finding = findings[i];
    finding.subject = device.host + " " + device.label;
    for (const std::string& failure : device.failures) finding.add(Verdict::fail, failure);
    judge_checksum(finding, votes[i]);
    const std::vector<double>& speeds = device.solo_speeds();
    if (speeds.empty() || !device.failures.empty()) continue;

    const Estimate speed = speed_from(speeds);
    finding.images_per_second = std::exp(speed.value);
    finding.against_peers = device.alone.size() < 3 ? own[i] : alone[i];
    // If ranks share cores, their joint speed says more about the scheduler than about the device.
    if (device.with_node.size() >= 3 && !device.crowded)
      finding.with_node_against_peers = with_node[i];
    if (const std::optional<Baseline>& baseline = expectations.baseline) {
      const auto& known = baseline->device_speeds;
      finding.against_baseline =
          change_of(speed - known.at(known.contains(device.device_name) ? device.device_name : ""),
                    Confidence::percent95);
    }
    const auto weigh = [&](const std::optional<Change>& change, const char* peer) {
      if (change) judge_speed(finding, *change, tolerance, peer, clues_of(device));
    };
    weigh(finding.against_peers, "its peers");
    if (finding.verdict != Verdict::fail)
      weigh(finding.with_node_against_peers, "its peers when its node is busy");
    weigh(finding.against_baseline, "the baseline");
    // A device that was slow when hot may have cooled again during the rounds.
    if (finding.verdict != Verdict::fail && !device.crowded && hot[i] &&
        hot[i].value().verdict(tolerance) == Verdict::fail)
      weigh(hot[i], "its peers at the end of the soak");
    judge_soak(finding, device, tolerance);
    if (!finding.against_peers && !finding.against_baseline)
      finding.add(Verdict::pass, "its arithmetic is right; its speed has no peer or --baseline");
  }
  return findings;
}

}  // namespace residua
