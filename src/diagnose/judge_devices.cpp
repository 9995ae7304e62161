// Judges each device against its peers, against the baseline and against its own earlier speed.
// Peers are devices of the same name that did the same work.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "diagnose/judgement.h"
#include "diagnose/peers.h"

namespace residua {
namespace {

using Speeds = std::vector<double> Evidence::*;
/// Each device's speed against its peers. A device without a peer has no value.
using Standings = std::vector<std::optional<Standing>>;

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

/// `compare` is given the speeds of each group of peers.
template <class Compare>
Standings compare_peers(const std::vector<Evidence>& devices, Speeds speeds,
                        const Compare& compare) {
  Standings standings(devices.size());
  for (const std::vector<std::size_t>& group : peer_groups(devices, speeds)) {
    std::vector<std::vector<double>> theirs;
    theirs.reserve(group.size());
    for (const std::size_t i : group) theirs.push_back(devices[i].*speeds);
    const std::vector<Standing> found = compare(theirs);
    for (std::size_t member = 0; member < group.size(); ++member)
      standings[group[member]] = found[member];
  }
  return standings;
}

Standings compare_by_round(const std::vector<Evidence>& devices, Speeds speeds, double tolerance) {
  return compare_peers(devices, speeds,
                       [&](const auto& theirs) { return compare_rounds(theirs, tolerance); });
}

/// Compares mean speeds, for timings that were not made in rounds. Each device's timings are cut
/// into `parts`, and only the last part counts.
Standings compare_means(const std::vector<Evidence>& devices, Speeds speeds, Index parts,
                        double tolerance) {
  return compare_peers(devices, speeds, [&](const std::vector<std::vector<double>>& theirs) {
    std::vector<Estimate> means;
    means.reserve(theirs.size());
    for (const std::vector<double>& all : theirs)
      means.push_back(speed_from({all.end() - divide_up(std::ssize(all), parts), all.end()}));
    return compare_speeds(means, tolerance);
  });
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

bool has_speed(const Evidence& device) {
  return !device.solo_speeds().empty() && device.failures.empty();
}

struct DeviceStandings {
  std::optional<Standing> alone, with_node, hot;
};

void judge_speeds(DeviceFinding& finding, const Evidence& device, DeviceStandings standings,
                  const Expectations& expectations) {
  const double tolerance = expectations.tolerance;
  const Estimate speed = speed_from(device.solo_speeds());
  finding.images_per_second = std::exp(speed.value);
  // If ranks share cores, their joint speed says more about the scheduler than about the device.
  if (device.with_node.size() < 3 || device.crowded) standings.with_node.reset();
  // The soak has too few timings to clear a device, but one that was slow when hot may have cooled
  // again during the rounds.
  if (device.crowded ||
      (standings.hot && standings.hot->change.verdict(tolerance) != Verdict::fail))
    standings.hot.reset();
  if (standings.alone) finding.against_peers = standings.alone->change;
  if (standings.with_node) finding.with_node_against_peers = standings.with_node->change;
  for (auto [standing, when] : {std::pair(standings.alone, ""),
                                {standings.with_node, " when its node is busy"},
                                {standings.hot, " at the end of the soak"}}) {
    if (!standing || finding.verdict == Verdict::fail) continue;
    if (expectations.baseline) standing->against_few.reset();
    judge_standing(finding, *standing, tolerance, when, clues_of(device));
  }
  if (!expectations.baseline) return;
  const auto& known = expectations.baseline->device_speeds;
  finding.against_baseline =
      change_of(speed - known.at(known.contains(device.device_name) ? device.device_name : ""),
                Confidence::percent95);
  judge_speed(finding, *finding.against_baseline, tolerance, "the baseline", clues_of(device));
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

std::vector<DeviceFinding> judge_devices(const std::vector<Evidence>& devices,
                                         const Expectations& expectations) {
  const double tolerance = expectations.tolerance;
  const Standings alone = compare_by_round(devices, &Evidence::alone, tolerance);
  const Standings with_node = compare_by_round(devices, &Evidence::with_node, tolerance);
  const Standings own = compare_means(devices, &Evidence::own, /*parts=*/1, tolerance);
  const Standings hot = compare_means(devices, &Evidence::soak, /*parts=*/3, tolerance);
  const auto votes = checksum_votes(devices);
  const Index timed = std::ranges::count_if(devices, has_speed);
  std::vector<DeviceFinding> findings(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Evidence& device = devices[i];
    DeviceFinding& finding = findings[i];
    finding.subject = device.host + " " + device.label;
    for (const std::string& failure : device.failures) finding.add(Verdict::fail, failure);
    judge_checksum(finding, votes[i]);
    if (!has_speed(device)) {
      if (device.failures.empty()) finding.add(Verdict::inconclusive, "it was never timed");
      continue;
    }
    judge_speeds(finding, device,
                 {device.alone.size() < 3 ? own[i] : alone[i], with_node[i], hot[i]}, expectations);
    judge_soak(finding, device, tolerance);
    if (finding.against_peers || finding.against_baseline) continue;
    if (timed == 1) {
      finding.add(Verdict::pass, "its arithmetic is right; its speed has no peer or --baseline");
    } else {
      finding.add(
          Verdict::inconclusive,
          fmt::format("no other device is like it ({}), so only a --baseline can judge its speed",
                      device.device_name));
    }
  }
  return findings;
}

}  // namespace residua
