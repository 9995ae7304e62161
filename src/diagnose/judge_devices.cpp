#include <fmt/format.h>

#include <cmath>

#include "diagnose/judgement.h"
#include "diagnose/peers.h"

namespace residua {
namespace {

/// What may explain a device's slowness, each after a comma.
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
  if (vote.agreeing > vote.opposing || vote.voters == 0) return;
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
  // Without a sensor's word, another user of the machine is as likely as heat.
  finding.add(device.throttling.empty() ? Verdict::inconclusive : Verdict::fail,
              fmt::format("{:.0f}% slower at the end of the soak than at its start{}",
                          -100 * change.value, clues_of(device)));
}

}  // namespace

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
  const auto alone = alone_against_peers(devices);
  const auto with_node = with_node_against_peers(devices);
  const auto own = own_against_peers(devices);
  const auto hot = hot_against_peers(devices);
  const auto votes = checksum_votes(devices);
  const double tolerance = expectations.tolerance;
  std::vector<DeviceFinding> findings(devices.size());
  for (std::size_t i = 0; i < devices.size(); ++i) {
    const Evidence& device = devices[i];
    DeviceFinding& finding = findings[i];
    finding.subject = device.host + " " + device.label;
    for (const std::string& failure : device.failures) finding.add(Verdict::fail, failure);
    judge_checksum(finding, votes[i]);
    const std::vector<double>& speeds = device.alone.empty() ? device.own : device.alone;
    if (speeds.empty() || !device.failures.empty()) continue;

    const Estimate speed = speed_from(speeds);
    finding.images_per_second = std::exp(speed.value);
    finding.against_peers = device.alone.size() < 3 ? own[i] : alone[i];
    // Among ranks that share cores, that would judge the scheduler.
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
    // It may have cooled again during the rounds.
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
