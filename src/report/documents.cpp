#include "report/documents.h"

#include "base/machine.h"
#include "base/version.h"

namespace residua {

Json first_label_of(const std::optional<Numbering>& numbering) {
  return numbering ? Json(numbering->first) : Json();
}

Json placement_of(const std::vector<Placement>& placements) {
  Json list = Json::array();
  for (const Placement& place : placements) {
    list.push_back(
        {{"rank", list.size()},
         {"host", place.host},
         {"device_name", place.device},
         {"device_uuid", place.device_identity.empty() ? Json() : Json(place.device_identity)},
         {"cores", place.cores},
         {"threads", place.threads}});
  }
  return list;
}

double mebibytes(Index bytes) { return static_cast<double>(bytes) / (1 << 20); }

Json document(const char* command) {
  return {{"schema_version", schema_version},
          {"command", command},
          {"version", program_version()},
          {"compiler", compiler_version()},
          {"host", host_name()}};
}

Json document(const char* command, const DeviceInfo& device, std::optional<Precision> precision) {
  Json json = document(command);
  json.update(Json{{"device", device.kind},
                   {"device_name", device.name},
                   {"threads", device.threads},
                   {"libraries", device.libraries},
                   {"precision", precision ? Json(name_of(*precision)) : Json()}});
  return json;
}

Json document(const char* command, const RunSummary& run) {
  Json json = document(command, run.device, run.precision);
  json.update(Json{{"model", run.model},
                   {"parameters", run.parameters},
                   {"classes", run.classes},
                   {"image_shape", {run.batch.h, run.batch.w, run.batch.c}},
                   {"batch_size", run.batch.n},
                   {"global_batch_size", run.global_batch_size},
                   {"ranks", run.ranks},
                   {"placement", placement_of(run.placements)},
                   {"data", run.data ? Json(run.data->origin) : Json()},
                   {"data_format", run.data ? Json(run.data->format) : Json()},
                   {"first_label", run.data ? first_label_of(run.data->numbering) : Json()}});
  return json;
}

}  // namespace residua
