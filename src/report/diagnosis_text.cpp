#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "comm/launch/hosts.h"
#include "report/comparison.h"
#include "report/diagnosis.h"
#include "report/rows.h"

namespace residua {
namespace {

std::string share_cell(const Figure& share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "-";
}

struct JudgedRow {
  Verdict verdict;
  Figure speed;
  Cells cells;
};

/// Sorts the worst rows first. Past `most_rank_rows`, it leaves out those that passed, and gives
/// their range of speeds.
std::string folded_table(Cells headings, std::vector<JudgedRow> all, std::string_view sides,
                         const char* noun) {
  const auto passed = std::ranges::stable_partition(
      all, [](const JudgedRow& entry) { return entry.verdict != Verdict::pass; });
  std::stable_partition(all.begin(), passed.begin(),
                        [](const JudgedRow& entry) { return entry.verdict == Verdict::fail; });
  const Index others = passed.begin() - all.begin();
  const Index shown =
      std::min(std::ssize(all) > most_rank_rows ? others : std::ssize(all), most_rank_rows);
  std::vector<Cells> rows{std::move(headings)};
  for (Index i = 0; i < shown; ++i) rows.push_back(all[i].cells);
  std::string text = shown > 0 ? text_table(rows, sides) : "";
  if (shown < others)
    text += fmt::format("{} more did not pass; --csv lists all\n", others - shown);
  if (shown < std::ssize(all) && !passed.empty()) {
    const auto [slowest, fastest] = std::ranges::minmax(passed, {}, &JudgedRow::speed);
    text += fmt::format("{} passed, at {} to {} images/s\n", counted(std::ssize(passed), noun),
                        rate_cell(slowest.speed), rate_cell(fastest.speed));
  }
  return text + "\n";
}

std::string device_table(const Diagnosis& diagnosis) {
  std::vector<JudgedRow> rows;
  for (const DeviceFinding& device : diagnosis.devices) {
    const Evidence& evidence = diagnosis.evidence.devices[rows.size()];
    rows.push_back(
        {device.verdict,
         device.images_per_second,
         {std::to_string(evidence.rank), device.subject, rate_cell(device.images_per_second),
          change_cell(device.against_peers), change_cell(device.with_node_against_peers),
          change_cell(device.against_baseline), evidence.checksum,
          std::string(name_of(device.verdict)),
          evidence.device_uuid.empty() ? "-" : evidence.device_uuid}});
  }
  return folded_table({"rank", "device", "images/s", "against peers", "with its node busy",
                       "against baseline", "checksum", "verdict", "UUID"},
                      rows, "><>>>><<<", "device");
}

std::string node_speed_table(const Diagnosis& diagnosis) {
  std::vector<JudgedRow> rows;
  rows.reserve(diagnosis.nodes.size());
  for (const NodeFinding& node : diagnosis.nodes) {
    rows.push_back({node.verdict,
                    node.images_per_second,
                    {node.subject, rate_cell(node.images_per_second), share_cell(node.efficiency),
                     std::string(name_of(node.verdict))}});
  }
  return folded_table({"node", "images/s", "of its devices alone", "verdict"}, rows, "<>><",
                      "node");
}

/// Gives the median, and the range if there is one.
std::string spread_of(const std::vector<double>& values, double unit, const char* name) {
  const auto [least, most] = std::ranges::minmax(values);
  return fmt::format("{} {}{}", format_rate(quantile(values, 0.5) / unit), name,
                     values.size() > 1 ? fmt::format(" ({} to {})", format_rate(least / unit),
                                                     format_rate(most / unit))
                                       : "");
}

std::string bandwidth_rows(const ClusterEvidence& evidence) {
  std::map<std::string, std::vector<double>> medians;
  Index tested = 0;
  for (const Evidence& device : evidence.devices) {
    tested = std::max(tested, device.tested_memory_bytes);
    for (const auto& [name, samples] : device.bandwidths)
      medians[name].push_back(quantile(samples, 0.5));
  }
  std::string text;
  if (medians.contains(bandwidth::memory)) {
    text += row("memory", fmt::format("{}; up to {} tested on a device",
                                      spread_of(medians[bandwidth::memory], 1e9, "GB/s"),
                                      format_bytes(tested)));
  }
  for (const auto& [name, label, words] :
       {std::tuple(bandwidth::upload, "bus", " from the host"),
        {bandwidth::peer, "GPU link", " in an all-reduce of two"}}) {
    if (medians.contains(name)) text += row(label, spread_of(medians[name], 1e9, "GB/s") + words);
  }
  std::vector<double> speeds;
  std::vector<double> latencies;
  for (const LinkTiming& link : evidence.links) {
    speeds.push_back(quantile(link.bytes_per_second, 0.5));
    latencies.push_back(link.latency_seconds);
  }
  if (speeds.empty()) return text;
  return text + row("network", fmt::format("{} and {}, on {}", spread_of(speeds, 1e9, "GB/s"),
                                           spread_of(latencies, 1e-6, "µs"),
                                           counted(std::ssize(speeds), "link")));
}

std::string joint_rows(const Diagnosis& diagnosis) {
  const ClusterEvidence& evidence = diagnosis.evidence;
  const Index ranks = std::ssize(evidence.devices);
  std::string text;
  if (diagnosis.scaling_efficiency) {
    text +=
        row("together", format_speed(evidence.together.value().images_per_second, ranks)) +
        row("scaling", share_cell(diagnosis.scaling_efficiency) + " of the devices' speeds alone");
  } else if (evidence.devices.front().ranks > 1) {
    text += row("together", "not measured");
  }
  if (const std::optional<JointRun>& run = evidence.with_input; run && run->failures.empty()) {
    text += row("input",
                fmt::format("{} on real images, with {} of the time spent waiting for them",
                            format_speed(run->images_per_second, ranks),
                            share_cell(mean_of(run->input_seconds) / mean_of(run->step_seconds))));
  }
  return text;
}

std::string complaint_rows(const Diagnosis& diagnosis) {
  std::string text;
  for (const auto& [verdict, label] : {std::pair(Verdict::fail, "FAILED"),
                                       {Verdict::inconclusive, "unsure"},
                                       {Verdict::pass, "note"}}) {
    const std::vector<std::string> lines = complaints_in(diagnosis, verdict);
    const Index shown = std::min(std::ssize(lines), most_rank_rows);
    for (Index i = 0; i < shown; ++i) text += row(label, lines[i]);
    if (shown < std::ssize(lines))
      text += row(label, fmt::format("{} more; --csv lists all", std::ssize(lines) - shown));
  }
  return text.empty() ? "" : text + "\n";
}

}  // namespace

std::vector<std::string> complaints_in(const Diagnosis& diagnosis, Verdict verdict) {
  struct Complaint {
    bool of_devices;
    std::string reasons;
    std::vector<std::string> subjects = {};
    std::vector<std::string> hosts = {};
  };
  std::vector<Complaint> complaints;
  const auto add = [&](const Finding& finding, const std::string& host) {
    if (finding.verdict != verdict || finding.reasons.empty()) return;
    const Complaint own{finding.subject != host, join(finding.reasons, "; ")};
    auto same = std::ranges::find_if(complaints, [&](const Complaint& other) {
      return other.of_devices == own.of_devices && other.reasons == own.reasons;
    });
    if (same == complaints.end()) same = complaints.insert(same, own);
    same->subjects.push_back(finding.subject);
    same->hosts.push_back(host);
  };
  add(diagnosis.job, diagnosis.job.subject);
  for (std::size_t i = 0; i < diagnosis.devices.size(); ++i)
    add(diagnosis.devices[i], diagnosis.evidence.devices[i].host);
  for (const NodeFinding& node : diagnosis.nodes) add(node, node.subject);
  std::vector<std::string> lines;
  for (const auto& [of_devices, reasons, subjects, hosts] : complaints) {
    const std::string many = (of_devices ? counted(std::ssize(subjects), "device") + " on " : "") +
                             slurm_host_list(hosts);
    lines.push_back(
        fmt::format("{}: {}", subjects.size() <= 3 ? join(subjects, ", ") : many, reasons));
  }
  return lines;
}

std::string hosts_with(const Diagnosis& diagnosis, Verdict verdict) {
  std::vector<std::string> hosts;
  for (const NodeFinding& node : diagnosis.nodes) {
    if (node.verdict == verdict) hosts.push_back(node.subject);
  }
  return slurm_host_list(hosts);
}

std::string diagnosis_summary(const Diagnosis& diagnosis) {
  std::string text = "\n" + complaint_rows(diagnosis) + device_table(diagnosis) +
                     node_speed_table(diagnosis) + bandwidth_rows(diagnosis.evidence) +
                     joint_rows(diagnosis);
  for (const auto& [verdict, label] :
       {std::pair(Verdict::fail, "bad nodes"), {Verdict::inconclusive, "in doubt"}}) {
    if (const std::string hosts = hosts_with(diagnosis, verdict); !hosts.empty())
      text += row(label, hosts);
  }
  const auto passed = [](const auto& findings, const char* noun) {
    return fmt::format("{} of {}", std::ranges::count(findings, Verdict::pass, &Finding::verdict),
                       counted(std::ssize(findings), noun));
  };
  return text +
         row("verdict", fmt::format("{}: {} and {} passed, at a tolerance of {:g}%",
                                    name_of(diagnosis.verdict), passed(diagnosis.nodes, "node"),
                                    passed(diagnosis.devices, "device"),
                                    100 * diagnosis.expectations.tolerance));
}

}  // namespace residua
