#include "report/verdicts.h"

#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"
#include "report/documents.h"
#include "report/rows.h"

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

Json change_json(const std::optional<Change>& change) {
  if (!change) return nullptr;
  return {{"change", change->value}, {"low", change->low}, {"high", change->high}};
}

Json joint_json(const std::optional<JointRun>& run) {
  if (!run) return nullptr;
  return {{"images_per_second", run->failures.empty() ? Json(run->images_per_second) : Json()},
          {"step_seconds", run->step_seconds},
          {"input_wait_seconds", run->input_seconds}};
}

Json device_json(const DeviceFinding& device, const Evidence& evidence) {
  return {{"rank", evidence.rank},
          {"host", evidence.host},
          {"name", device.subject},
          {"verdict", name_of(device.verdict)},
          {"reasons", device.reasons},
          {"images_per_second", or_null(device.images_per_second)},
          {"against_peers", change_json(device.against_peers)},
          {"with_node_against_peers", change_json(device.with_node_against_peers)},
          {"against_baseline", change_json(device.against_baseline)},
          {"evidence", evidence_json(evidence)}};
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

std::string diagnosis_json(const Diagnosis& diagnosis) {
  const ClusterEvidence& evidence = diagnosis.evidence;
  const Expectations& expected = diagnosis.expectations;
  Json json = document("diagnose");
  json.update(Json{{"verdict", name_of(diagnosis.verdict)},
                   {"reasons", diagnosis.job.reasons},
                   {"ranks", evidence.devices.front().ranks},
                   {"tolerance", expected.tolerance},
                   {"expected_gpus", or_null(expected.gpus)},
                   {"baseline", expected.baseline ? Json(expected.baseline->file) : Json()},
                   {"out", diagnosis.folder},
                   {"scaling_efficiency", or_null(diagnosis.scaling_efficiency)},
                   {"together", joint_json(evidence.together)},
                   {"with_input", joint_json(evidence.with_input)},
                   {"links", Json::array()}});
  for (std::size_t i = 0; i < diagnosis.devices.size(); ++i)
    json["devices"].push_back(device_json(diagnosis.devices[i], evidence.devices[i]));
  for (const NodeFinding& node : diagnosis.nodes) {
    json["nodes"].push_back({{"host", node.subject},
                             {"verdict", name_of(node.verdict)},
                             {"reasons", node.reasons},
                             {"images_per_second", or_null(node.images_per_second)},
                             {"efficiency", or_null(node.efficiency)}});
  }
  for (const LinkTiming& link : evidence.links) {
    json["links"].push_back({{"hosts", Json::array({link.host, link.other_host})},
                             {"bytes_per_second", quantile(link.bytes_per_second, 0.5)},
                             {"latency_seconds", link.latency_seconds}});
  }
  return text_of(json);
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

std::string comparison_json(const Comparison& comparison) {
  const auto rate = [](double value) { return value > 0 ? Json(value) : Json(); };
  Json json = document("compare");
  json.update(Json{{"verdict", name_of(comparison.verdict)},
                   {"old", comparison.old_file},
                   {"new", comparison.new_file},
                   {"tolerance", comparison.tolerance},
                   {"differences", Json::array()}});
  for (const Difference& difference : comparison.differences) {
    json["differences"].push_back(
        {{"what", difference.what}, {"old", difference.old_value}, {"new", difference.new_value}});
  }
  for (const WorkloadChange& work : comparison.workloads) {
    Json entry{{"name", work.workload},
               {"verdict", name_of(work.verdict)},
               {"reason", null_if_empty(work.reason)},
               {"old_images_per_second", rate(work.old_images_per_second)},
               {"new_images_per_second", rate(work.new_images_per_second)},
               {"change", nullptr},
               {"low", nullptr},
               {"high", nullptr}};
    if (work.change) entry.update(change_json(work.change));
    json["workloads"].push_back(std::move(entry));
  }
  return text_of(json);
}

}  // namespace residua
