#include "report/mlperf_log.h"

#include <cmath>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/json.h"
#include "config/options.h"

namespace residua {
namespace {

std::string mllog_line(const std::string& key, const Json& value = nullptr,
                       const Json& metadata = Json::object(), double time = seconds_since_1970()) {
  const char* type = "POINT_IN_TIME";
  if (key.ends_with("_start")) type = "INTERVAL_START";
  if (key.ends_with("_stop")) type = "INTERVAL_END";
  // mllog names the line of source that logged.
  Json details{{"file", "residua"}, {"lineno", 0}};
  details.update(metadata);
  return ":::MLLOG " + text_of({{"namespace", ""},
                                {"time_ms", std::llround(1000 * time)},
                                {"event_type", type},
                                {"key", key},
                                {"value", value},
                                {"metadata", details}},
                               -1);
}

Json in_epoch(Index epoch) { return {{"epoch_num", epoch}}; }

}  // namespace

MlperfLog::MlperfLog(const Request& request, const World& world)
    : file_(world.leads() ? request.text("mllog").value_or("") : ""),
      created_at_(seconds_since_1970()) {}

EventSink MlperfLog::following(EventSink next) {
  if (file_.empty()) return next;
  return [this, next = std::move(next)](const Event& happened) {
    std::visit(*this, happened);
    next(happened);
  };
}

void MlperfLog::operator()(const event::TrainingStarted& started) {
  has_started_ = true;
  epoch_ = started.epochs_done;
  std::string lines = mllog_line("init_start", nullptr, Json::object(), created_at_);
  const Json facts{{"seed", settings_.seed},
                   {"global_batch_size", started.run.global_batch_size},
                   {"gradient_accumulation_steps", settings_.batch.accumulate},
                   {"train_samples", started.train_images},
                   {"eval_samples", started.val_images},
                   {"opt_name", option_named("optimizer").text_in(settings_).value_or("")},
                   {"opt_base_learning_rate", settings_.schedule.lr},
                   {"opt_weight_decay", settings_.optimizer.weight_decay}};
  for (const auto& [key, value] : facts.items()) lines += mllog_line(key, value);
  lines += mllog_line("init_stop") + mllog_line("run_start");
  // A resumed run adds to the log of its earlier starts.
  if (started.steps_done > 0) {
    append_to_file(file_, lines);
  } else {
    write_file_atomically(file_, {lines});
  }
}

void MlperfLog::operator()(const event::StepFinished& step) {
  epoch_ = step.epoch;
  if (std::exchange(epoch_is_open_, true)) return;
  append_to_file(file_, mllog_line("epoch_start", nullptr, in_epoch(epoch_),
                                   seconds_since_1970() - step.seconds));
}

void MlperfLog::operator()(const event::ScoringStarted& /*scoring*/) {
  append_to_file(file_, mllog_line("eval_start", nullptr, in_epoch(epoch_)));
}

void MlperfLog::operator()(const event::Scored& scored) {
  const Metrics& metrics = scored.scores.metrics;
  const Metric metric = metrics.contains(Metric::top1) ? Metric::top1 : scored.scores.headline;
  const std::string key = metric == Metric::top1 ? "accuracy" : std::string(info_of(metric).name);
  append_to_file(
      file_, mllog_line("eval_" + key, metrics.contains(metric) ? Json(metrics.at(metric)) : Json(),
                        in_epoch(epoch_)) +
                 mllog_line("eval_stop", nullptr, in_epoch(epoch_)));
}

void MlperfLog::operator()(const event::EpochFinished& epoch) {
  if (std::exchange(epoch_is_open_, false))
    append_to_file(file_, mllog_line("epoch_stop", nullptr, in_epoch(epoch.epoch)));
}

void MlperfLog::finish(const TrainingOutcome& outcome) {
  if (!has_started_) return;
  (*this)(event::EpochFinished{.epoch = epoch_, .validation = {}});
  // To MLPerf's tools, success means that the target was reached.
  append_to_file(file_,
                 mllog_line("run_stop", nullptr,
                            {{"status", outcome.progress.reached_target ? "success" : "aborted"}}));
}

}  // namespace residua
