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

}  // namespace

Json evidence_json(const Evidence& evidence) {
  Json json;
  for_each_field(evidence, [&](const char* key, const auto& field) { json[key] = field; });
  json["peak_celsius"] = or_null(evidence.peak_celsius);
  json["running_share"] = or_null(evidence.running_share);
  return json;
}

Evidence evidence_from(const Json& json) {
  Evidence evidence;
  for_each_field(evidence, [&](const char* key, auto& field) { json.at(key).get_to(field); });
  evidence.peak_celsius = number_in(json, "peak_celsius");
  evidence.running_share = number_in(json, "running_share");
  return evidence;
}

std::string pack_evidence(const Evidence& evidence) { return text_of(evidence_json(evidence), -1); }

Evidence unpack_evidence(const std::string& text) { return evidence_from(Json::parse(text)); }

}  // namespace residua
