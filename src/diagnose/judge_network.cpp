// Judges each node by the better of its two links in the ring. A slow node slows both of its own,
// but leaves each neighbour a good one, so the blame falls on the right node.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "diagnose/hardware.h"
#include "diagnose/judgement.h"
#include "diagnose/peers.h"

namespace residua {
namespace {

using FindingsByHost = std::map<std::string, Finding>;

FindingsByHost judge_better_links(const std::vector<LinkTiming>& links,
                                  const Expectations& expectations) {
  std::map<std::string, Estimate> best;
  for (const LinkTiming& link : links) {
    const Estimate speed = estimate_bandwidth(link.bytes_per_second);
    for (const std::string& host : {link.host, link.other_host}) {
      if (!best.contains(host) || speed.value > best[host].value) best[host] = speed;
    }
  }
  std::vector<Estimate> speeds;
  speeds.reserve(best.size());
  for (const auto& [host, speed] : best) speeds.push_back(speed);
  const double tolerance = expectations.bandwidth_tolerance();
  std::vector<Standing> standings = compare_speeds(speeds, tolerance);
  const double before =
      expectations.baseline ? expectations.baseline->link_bytes_per_second.value_or(0) : 0;
  FindingsByHost findings;
  for (const auto& [host, speed] : best) {
    Standing& standing = standings[findings.size()];
    Finding& finding = findings[host];
    if (before > 0) {
      standing.against_few.reset();
      judge_speed(finding, change_of(speed - Estimate{std::log(before)}, Confidence::percent99),
                  tolerance, "the baseline's network speed");
    }
    if (best.size() > 2) judge_standing(finding, standing, tolerance, "' network speed");
  }
  return findings;
}

/// A sound node between two slow ones has no good link either. So if some nodes are sound, a slow
/// one fails only if it has one of them for a neighbour.
void spare_the_enclosed(FindingsByHost& findings, const std::vector<LinkTiming>& links) {
  std::set<std::string> beside_sound;
  for (const LinkTiming& link : links) {
    if (findings[link.host].verdict == Verdict::pass) beside_sound.insert(link.other_host);
    if (findings[link.other_host].verdict == Verdict::pass) beside_sound.insert(link.host);
  }
  for (auto& [host, finding] : findings) {
    if (finding.verdict != Verdict::fail || beside_sound.empty() || beside_sound.contains(host))
      continue;
    finding.verdict = Verdict::inconclusive;
    finding.reasons.back() += ", but so are both its neighbours";
  }
}

/// Finds a slow link between two nodes that each have a good one, as through a bad switch.
void judge_single_links(FindingsByHost& findings, const std::vector<LinkTiming>& links,
                        double tolerance) {
  if (links.size() < 2) return;
  std::vector<Estimate> speeds;
  speeds.reserve(links.size());
  for (const LinkTiming& link : links) speeds.push_back(estimate_bandwidth(link.bytes_per_second));
  const std::vector<Standing> standings = compare_speeds(speeds, tolerance);
  const FindingsByHost earlier = findings;
  for (std::size_t i = 0; i < links.size(); ++i) {
    const LinkTiming& link = links[i];
    const Change& change = standings[i].change;
    if (change.verdict(tolerance) == Verdict::pass ||
        earlier.at(link.host).verdict != Verdict::pass ||
        earlier.at(link.other_host).verdict != Verdict::pass)
      continue;
    for (const std::string& host : {link.host, link.other_host}) {
      findings[host].add(
          Verdict::inconclusive,
          fmt::format("the link from {} to {} is {:+.0f}% to {:+.0f}% against the others",
                      link.host, link.other_host, 100 * change.low, 100 * change.high));
    }
  }
}

}  // namespace

void judge_network(Diagnosis& diagnosis) {
  const std::vector<LinkTiming>& links = diagnosis.evidence.links;
  if (links.empty()) return;
  FindingsByHost findings = judge_better_links(links, diagnosis.expectations);
  spare_the_enclosed(findings, links);
  judge_single_links(findings, links, diagnosis.expectations.bandwidth_tolerance());
  double fastest = 0;
  for (const LinkTiming& link : links) {
    fastest = std::max(fastest, quantile(link.bytes_per_second, 0.5));
    if (link.sums_right) continue;
    findings[link.host].add(Verdict::fail, "wrong sums over the network with " + link.other_host);
    findings[link.other_host].add(Verdict::fail, "wrong sums over the network with " + link.host);
  }
  for (NodeFinding& node : diagnosis.nodes) {
    const Finding& found = findings[node.subject];
    for (const std::string& reason : found.reasons) node.add(found.verdict, reason);
  }
  const std::string slow =
      tcp_speed_warning(fastest, diagnosis.evidence.devices.front().health_before);
  if (!slow.empty()) diagnosis.job.add(Verdict::pass, slow);
}

}  // namespace residua
