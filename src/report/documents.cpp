#include "report/documents.h"

#include "base/batch_job.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/machine.h"
#include "base/version.h"
#include "report/scores.h"

namespace residua {

Json reading_of(const DataSummary& data) {
  Json left_out = Json::array();
  for (const LeftOut& entry : data.left_out)
    left_out.push_back(
        {{"reason", entry.reason}, {"count", entry.count}, {"example", entry.example}});
  return {{"validation_is_test", data.validation_is_test}, {"left_out", left_out}};
}

Json first_label_of(const std::optional<Numbering>& numbering) {
  return numbering ? Json(numbering->first) : Json();
}

Json placement_of(const std::vector<Placement>& placements) {
  Json list = Json::array();
  for (const Placement& place : placements) {
    list.push_back({{"rank", list.size()},
                    {"host", place.host},
                    {"device_name", place.device},
                    {"device_uuid", null_if_empty(place.device_identity)},
                    {"cores", place.cores},
                    {"threads", place.threads}});
  }
  return list;
}

Json validation_fields(const std::optional<Scores>& scores) {
  const bool classifies = scores && scores->metrics.contains(Metric::top1);
  return {{"val_top1", classifies ? Json(hits_in(*scores).top1) : Json()},
          {"val_top5", classifies ? Json(hits_in(*scores).top5) : Json()},
          {"val_loss", scores ? Json(scores->loss) : Json()},
          {"val_images", scores ? scores->images : 0},
          {"metrics", metrics_json(scores ? scores->metrics : Metrics())},
          {"headline_metric", scores ? Json(info_of(scores->headline).name) : Json()}};
}

double mebibytes(Index bytes) { return static_cast<double>(bytes) / (1 << 20); }

Json document(const char* command) {
  return {{"schema_version", schema_version},
          {"command", command},
          {"version", program_version()},
          {"compiler", compiler_version()},
          {"commit", null_if_empty(program_commit())},
          {"host", host_name()},
          {"time", seconds_since_1970()},
          {"job_id", or_null(batch_job_id())}};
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
  json.update(Json{
      {"model", run.model},
      {"task", name_of(run.task)},
      {"parameters", run.parameters},
      {"classes", run.classes},
      {"image_shape", {run.batch.h, run.batch.w, run.batch.c}},
      {"batch_size", run.batch.n},
      {"global_batch_size", run.global_batch_size},
      {"ranks", run.ranks},
      {"placement", placement_of(run.placements)},
      {"data", run.data ? Json(run.data->splits.front().origin) : Json()},
      {"data_format", run.data ? Json(run.data->splits.front().format) : Json()},
      {"first_label", run.data ? first_label_of(run.data->splits.front().numbering) : Json()}});
  if (run.data) json.update(reading_of(*run.data));
  return json;
}

}  // namespace residua
