#include "diagnose/evidence.h"

#include "base/json.h"

namespace residua {
namespace {

template <class Record, class Visit>
void for_each_field(Record& evidence, const Visit& visit) {
  visit("rank", evidence.rank);
  visit("ranks", evidence.ranks);
  visit("host", evidence.host);
  visit("job", evidence.job);
  visit("time", evidence.time);
  visit("phases", evidence.phases);
  visit("label", evidence.label);
  visit("device", evidence.device);
  visit("device_name", evidence.device_name);
  visit("device_uuid", evidence.device_uuid);
  visit("threads", evidence.threads);
  visit("crowded", evidence.crowded);
  visit("libraries", evidence.libraries);
  visit("model", evidence.workload.model);
  visit("batch_size", evidence.workload.batch_size);
  visit("image_size", evidence.workload.image_size);
  visit("precision", evidence.workload.precision);
  visit("failures", evidence.failures);
  visit("refused", evidence.refused);
  visit("checksum", evidence.checksum);
  visit("working_gpus", evidence.working_gpus);
  visit("gpu_failures", evidence.gpu_failures);
  visit("driver_problems", evidence.driver_problems);
  visit("own", evidence.own);
  visit("alone", evidence.alone);
  visit("with_node", evidence.with_node);
  visit("soak", evidence.soak);
  visit("throttling", evidence.throttling);
}

/// Visits the fields that the results of version 0.1.0 lack.
template <class Record, class Visit>
void for_each_later_field(Record& evidence, const Visit& visit) {
  visit("maker", evidence.maker);
  visit("job_id", evidence.job_id);
  visit("commit", evidence.commit);
  visit("pci_address", evidence.pci_address);
  visit("accelerators", evidence.accelerators);
  visit("processor", evidence.processor);
  visit("health_before", evidence.health_before);
  visit("health_after", evidence.health_after);
  visit("tested_memory_bytes", evidence.tested_memory_bytes);
  visit("bandwidths", evidence.bandwidths);
  visit("bandwidth_bytes", evidence.bandwidth_bytes);
}

Json saved_joint_run(const std::optional<JointRun>& run) {
  if (!run) return nullptr;
  return {{"images_per_second", run->images_per_second},
          {"step_seconds", run->step_seconds},
          {"input_wait_seconds", run->input_seconds},
          {"failures", run->failures}};
}

std::optional<JointRun> joint_run_from(const Json& json) {
  if (json.is_null()) return std::nullopt;
  return JointRun{json.at("images_per_second"), json.at("step_seconds"),
                  json.at("input_wait_seconds"), json.at("failures")};
}

}  // namespace

Json evidence_json(const Evidence& evidence) {
  Json json;
  const auto write = [&](const char* key, const auto& field) { json[key] = field; };
  for_each_field(evidence, write);
  for_each_later_field(evidence, write);
  json["together"] = saved_joint_run(evidence.together);
  json["with_input"] = saved_joint_run(evidence.with_input);
  json["links"] = Json::array();
  for (const LinkTiming& link : evidence.links) {
    json["links"].push_back({{"other_host", link.other_host},
                             {"latency_seconds", link.latency_seconds},
                             {"bytes_per_second", link.bytes_per_second},
                             {"sums_right", link.sums_right}});
  }
  json["peak_celsius"] = or_null(evidence.peak_celsius);
  json["running_share"] = or_null(evidence.running_share);
  return json;
}

Evidence evidence_from(const Json& json) {
  Evidence evidence;
  for_each_field(evidence, [&](const char* key, auto& field) { json.at(key).get_to(field); });
  for_each_later_field(evidence, [&](const char* key, auto& field) {
    if (json.contains(key)) json[key].get_to(field);
  });
  for (const Json& link : json.value("links", Json::array())) {
    evidence.links.push_back({evidence.host, link.at("other_host"), link.at("latency_seconds"),
                              link.at("bytes_per_second"), link.at("sums_right")});
  }
  evidence.together = joint_run_from(json.value("together", Json()));
  evidence.with_input = joint_run_from(json.value("with_input", Json()));
  evidence.peak_celsius = number_in(json, "peak_celsius");
  evidence.running_share = number_in(json, "running_share");
  return evidence;
}

std::string pack_evidence(const Evidence& evidence) { return text_of(evidence_json(evidence), -1); }

Evidence unpack_evidence(const std::string& text) { return evidence_from(Json::parse(text)); }

}  // namespace residua
