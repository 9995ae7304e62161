#include "report/json.h"

#include "base/files.h"
#include "report/documents.h"

namespace residua {
namespace {

Json validation_fields(const std::optional<Scores>& scores) {
  return {{"val_top1", scores ? Json(scores->top1) : Json()},
          {"val_top5", scores ? Json(scores->top5) : Json()},
          {"val_loss", scores ? Json(scores->loss) : Json()},
          {"val_images", scores ? scores->images : 0}};
}

Json cases_of(const std::vector<Check>& checks) {
  Json cases = Json::array();
  for (const Check& check : checks) {
    cases.push_back({{"name", check.name},
                     {"passed", check.passed()},
                     {"error", check.error},
                     {"tolerance", check.tolerance}});
  }
  return cases;
}

std::string epoch_line(const event::EpochFinished& epoch) {
  Json json{{"schema_version", schema_version},
            {"epoch", epoch.epoch},
            {"step", epoch.step},
            {"train_loss", epoch.train_loss},
            {"lr", epoch.learning_rate},
            {"images_per_second", epoch.images_per_second},
            {"input_wait_share", epoch.input_wait}};
  json.update(validation_fields(epoch.validation));
  return text_of(json, -1);
}

}  // namespace

std::string training_json(const TrainingOutcome& outcome) {
  Json json = document("train", outcome.run);
  json.update(Json{{"epochs", outcome.last_epoch.epoch},
                   {"steps", outcome.last_epoch.step},
                   {"train_loss", outcome.last_epoch.train_loss}});
  json.update(validation_fields(outcome.last_epoch.validation));
  json.update(Json{{"best_val_top1", or_null(outcome.best_top1)},
                   {"skipped_images", outcome.skipped_images},
                   {"skipped_steps", outcome.skipped_steps},
                   {"images_per_second", outcome.images_per_second},
                   {"input_wait_share", outcome.input_wait},
                   {"seconds", outcome.seconds},
                   {"out", outcome.folder.path.string()},
                   {"weights", outcome.folder.last_weights().string()}});
  return text_of(json);
}

std::string bench_json(const BenchOutcome& outcome) {
  const std::optional<double> rate = outcome.images_per_second();
  Json json = document("bench", outcome.run);
  json.update(
      Json{{"verdict", name_of(outcome.verdict)},
           {"images_per_second", or_null(rate)},
           {"gflops_per_second", rate ? Json(*rate * outcome.flops_per_image / 1e9) : Json()},
           {"flops_per_image", outcome.flops_per_image},
           {"forward_only", outcome.forward_only},
           {"untimed_steps", outcome.untimed_steps},
           {"steps", outcome.step_seconds.size()},
           {"median_step_seconds", outcome.median_seconds()},
           {"worst_step_seconds", outcome.worst_seconds()},
           {"step_spread", outcome.spread()},
           {"step_seconds", outcome.step_seconds},
           {"startup_seconds", outcome.startup_seconds},
           {"planned_mib", mebibytes(outcome.planned_bytes)},
           {"peak_rss_mib", mebibytes(outcome.peak_resident_bytes)},
           {"skipped_images", outcome.skipped_images},
           {"cases", cases_of(outcome.checks)}});
  for (const ProfileRow& row : outcome.profile) {
    json["profile"].push_back({{"operation", row.operation},
                               {"implementation", row.implementation},
                               {"calls", row.calls},
                               {"seconds", row.seconds},
                               {"flops", row.flops},
                               {"bytes", row.bytes}});
  }
  return text_of(json);
}

std::string verify_json(const VerifyOutcome& outcome) {
  Json json = document("verify", outcome.device, outcome.precision);
  json["verdict"] = name_of(verdict_of(outcome.checks));
  json["executed"] = outcome.executed;
  json["cases"] = cases_of(outcome.checks);
  for (const PlannedWork& fusion : outcome.fusions) {
    json["fusions"].push_back({{"name", fusion.name}, {"has_plan", fusion.has_plan}});
  }
  return text_of(json);
}

std::string eval_json(const RunSummary& run, const Scores& scores) {
  Json json = document("eval", run);
  json.update(validation_fields(scores));
  json["skipped_images"] = scores.skipped_images;
  return text_of(json);
}

std::string predict_json(const RunSummary& run, const std::vector<Prediction>& predictions,
                         Index skipped_images) {
  Json json = document("predict", run);
  json["skipped_images"] = skipped_images;
  json["predictions"] = Json::array();
  for (const Prediction& prediction : predictions) {
    Json entry{{"path", prediction.path},
               {"label", prediction.label},
               {"index", prediction.index},
               {"probability", prediction.probability}};
    if (!prediction.logits.empty()) entry["logits"] = prediction.logits;
    json["predictions"].push_back(std::move(entry));
  }
  return text_of(json);
}

EventSink with_metrics_file(EventSink next) {
  return [next = std::move(next),
          file = std::make_shared<std::filesystem::path>()](const Event& happened) {
    if (const auto* started = std::get_if<event::TrainingStarted>(&happened)) {
      *file = RunFolder{started->out}.metrics();
      write_file_atomically(*file, {});
    } else if (const auto* epoch = std::get_if<event::EpochFinished>(&happened)) {
      append_to_file(*file, epoch_line(*epoch));
    }
    next(happened);
  };
}

}  // namespace residua
