#include <fmt/format.h>

#include "base/text.h"
#include "report/rows.h"
#include "report/verdicts.h"

namespace residua {
namespace {

std::string change_cell(const std::optional<Change>& change) {
  if (!change) return "-";
  return fmt::format("{:+.1f}% ({:+.1f} to {:+.1f})", 100 * change->value, 100 * change->low,
                     100 * change->high);
}

std::string rate_cell(const Figure& rate) { return rate > 0.0 ? format_rate(rate.value()) : "-"; }

std::string share_cell(const Figure& share) {
  return share ? fmt::format("{:.1f}%", 100 * *share) : "-";
}

std::string device_table(const Diagnosis& diagnosis) {
  std::vector<Cells> rows{{"rank", "device", "images/s", "against peers", "with its node busy",
                           "against baseline", "checksum", "verdict", "UUID"}};
  for (const DeviceFinding& device : diagnosis.devices) {
    const Evidence& evidence = diagnosis.evidence.devices[rows.size() - 1];
    rows.push_back({std::to_string(evidence.rank), device.subject,
                    rate_cell(device.images_per_second), change_cell(device.against_peers),
                    change_cell(device.with_node_against_peers),
                    change_cell(device.against_baseline), evidence.checksum,
                    std::string(name_of(device.verdict)),
                    evidence.device_uuid.empty() ? "-" : evidence.device_uuid});
  }
  return text_table(rows, "><>>>><<<");
}

std::string node_speed_table(const Diagnosis& diagnosis) {
  std::vector<Cells> rows{{"node", "images/s", "of its devices alone", "verdict"}};
  for (const NodeFinding& node : diagnosis.nodes) {
    rows.push_back({node.subject, rate_cell(node.images_per_second), share_cell(node.efficiency),
                    std::string(name_of(node.verdict))});
  }
  return text_table(rows, "<>><");
}

std::string link_table(const std::vector<LinkTiming>& links) {
  if (links.empty()) return "";
  std::vector<Cells> rows{{"all-reduce between", "and", "GB/s", "latency µs"}};
  for (const LinkTiming& link : links) {
    rows.push_back({link.host, link.other_host,
                    format_rate(quantile(link.bytes_per_second, 0.5) / 1e9),
                    format_rate(1e6 * link.latency_seconds)});
  }
  return text_table(rows, "<<>>") + "\n";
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

}  // namespace

std::vector<std::string> complaints_in(const Diagnosis& diagnosis, Verdict verdict) {
  std::vector<std::string> lines;
  const auto add = [&](const Finding& finding) {
    if (finding.verdict == verdict && !finding.reasons.empty())
      lines.push_back(fmt::format("{}: {}", finding.subject, join(finding.reasons, "; ")));
  };
  std::ranges::for_each(diagnosis.devices, add);
  std::ranges::for_each(diagnosis.nodes, add);
  add(diagnosis.job);
  return lines;
}

std::string diagnosis_summary(const Diagnosis& diagnosis) {
  std::string text = "\n" + device_table(diagnosis) + "\n" + node_speed_table(diagnosis) + "\n" +
                     link_table(diagnosis.evidence.links) + joint_rows(diagnosis);
  for (const auto& [verdict, label] :
       {std::pair(Verdict::pass, "note"), std::pair(Verdict::inconclusive, "unsure"),
        std::pair(Verdict::fail, "FAILED")}) {
    for (const std::string& line : complaints_in(diagnosis, verdict)) text += row(label, line);
  }
  return text +
         row("verdict",
             fmt::format("{}: {} of {} passed, at a tolerance of {:g}%", name_of(diagnosis.verdict),
                         std::ranges::count(diagnosis.devices, Verdict::pass, &Finding::verdict),
                         counted(std::ssize(diagnosis.devices), "device"),
                         100 * diagnosis.expectations.tolerance));
}

std::string comparison_summary(const Comparison& comparison) {
  std::vector<Cells> rows{
      {"workload", "old images/s", "new images/s", "change (95% interval)", "verdict"}};
  for (const WorkloadChange& work : comparison.workloads) {
    rows.push_back({work.workload, rate_cell(work.old_images_per_second),
                    rate_cell(work.new_images_per_second), change_cell(work.change),
                    fmt::format("{}{}{}", name_of(work.verdict), work.reason.empty() ? "" : ": ",
                                work.reason)});
  }
  std::string text = text_table(rows, "<>>><") + "\n";
  for (const Difference& difference : comparison.differences) {
    text += row("differs", fmt::format("{}: {}, now {}", difference.what, difference.old_value,
                                       difference.new_value));
  }
  if (comparison.differences.empty()) text += row("same", "hardware, driver and libraries");
  return text +
         row("verdict", fmt::format("{}, at a tolerance of {:g}%", name_of(comparison.verdict),
                                    100 * comparison.tolerance));
}

}  // namespace residua
