#include "report/documents.h"
#include "report/verdicts.h"

namespace residua {
namespace {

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
               {"reason", work.reason.empty() ? Json() : Json(work.reason)},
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
