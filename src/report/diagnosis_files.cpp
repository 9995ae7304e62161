#include <fmt/format.h>

#include "base/json.h"
#include "base/text.h"
#include "report/comparison.h"
#include "report/csv.h"
#include "report/diagnosis.h"
#include "report/documents.h"

namespace residua {
namespace {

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

/// Adds the reasons of the node's devices that did not pass, so that its verdict stands explained.
std::vector<std::string> all_reasons_of(const NodeFinding& node, const Diagnosis& diagnosis) {
  std::vector<std::string> reasons = node.reasons;
  for (const std::size_t i : node.devices) {
    const DeviceFinding& device = diagnosis.devices[i];
    if (device.verdict != Verdict::pass)
      reasons.push_back(fmt::format("{}: {}", device.subject, join(device.reasons, "; ")));
  }
  return reasons;
}

std::string device_csv_row(const DeviceFinding& device, const Evidence& evidence,
                           const NodeFinding& node) {
  const auto number = [](const Figure& value) {
    return value ? fmt::format("{:.6g}", *value) : "";
  };
  const auto change = [&](const std::optional<Change>& against) {
    return against ? number(against->value) : "";
  };
  std::vector<std::string> cells{csv_cell(evidence.host),
                                 csv_cell(evidence.label),
                                 std::to_string(evidence.rank),
                                 std::string(name_of(device.verdict)),
                                 std::string(name_of(node.verdict)),
                                 csv_cell(evidence.device_name),
                                 csv_cell(evidence.device_uuid),
                                 number(device.images_per_second),
                                 change(device.against_peers),
                                 change(device.against_baseline)};
  for (const char* name : {bandwidth::memory, bandwidth::upload, bandwidth::peer}) {
    const auto samples = evidence.bandwidths.find(name);
    cells.push_back(samples == evidence.bandwidths.end() ? ""
                                                         : number(quantile(samples->second, 0.5)));
  }
  cells.insert(
      cells.end(),
      {csv_cell(join(device.reasons, "; ")), csv_cell(join(node.reasons, "; ")),
       fmt::format("{:.0f}", evidence.time), csv_cell(evidence.job_id), csv_cell(evidence.commit)});
  return join(cells, ",") + "\n";
}

}  // namespace

std::string diagnosis_json(const Diagnosis& diagnosis) {
  const ClusterEvidence& evidence = diagnosis.evidence;
  const Expectations& expected = diagnosis.expectations;
  Json json = document("diagnose");
  // Under --from, these are the measuring job's and not this process's.
  const Evidence& first = evidence.devices.front();
  json.update(Json{{"time", first.time},
                   {"job_id", null_if_empty(first.job_id)},
                   {"commit", null_if_empty(first.commit)}});
  json.update(Json{{"verdict", name_of(diagnosis.verdict)},
                   {"reasons", diagnosis.job.reasons},
                   {"failed_hosts", hosts_with(diagnosis, Verdict::fail)},
                   {"inconclusive_hosts", hosts_with(diagnosis, Verdict::inconclusive)},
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
                             {"reasons", all_reasons_of(node, diagnosis)},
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

std::string diagnosis_csv(const Diagnosis& diagnosis) {
  std::string text =
      "host,device,rank,verdict,node_verdict,device_name,uuid,images_per_second,against_peers,"
      "against_baseline,memory_bytes_per_second,host_to_device_bytes_per_second,"
      "peer_bytes_per_second,reasons,node_reasons,time,job_id,commit\n";
  for (const Verdict verdict : {Verdict::fail, Verdict::inconclusive, Verdict::pass}) {
    for (const NodeFinding& node : diagnosis.nodes) {
      if (node.verdict != verdict) continue;
      for (const std::size_t i : node.devices)
        text += device_csv_row(diagnosis.devices[i], diagnosis.evidence.devices[i], node);
    }
  }
  return text;
}

}  // namespace residua
