#include "report/metrics_files.h"

#include "base/files.h"
#include "base/json.h"
#include "report/documents.h"
#include "report/event_file.h"
#include "report/scores.h"
#include "train/run_folder.h"

namespace residua {
namespace {

std::string confusion_text(const event::Scored& scored) {
  Json json = document("eval");
  json["step"] = scored.step;
  json.update(validation_fields(scored.scores));
  json.update(assessment_fields(*scored.assessment));
  return text_of(json, -1);
}

std::string epoch_line(const event::EpochFinished& epoch) {
  Json json{{"schema_version", schema_version},
            {"epoch", epoch.epoch},
            {"step", epoch.step},
            {"train_loss", epoch.train_loss},
            {"lr", epoch.learning_rate},
            {"images_per_second", epoch.images_per_second},
            {"input_wait_share", epoch.input_wait},
            {"skipped_steps", epoch.skipped_steps}};
  if (epoch.accuracy)
    json.update(Json{{"train_top1", epoch.accuracy->top1}, {"train_top5", epoch.accuracy->top5}});
  json.update(validation_fields(epoch.validation));
  return text_of(json, -1);
}

/// Drops the lines of the epochs after the checkpoint, which a resumed run will train again.
void keep_first_lines(const std::filesystem::path& file, Index count) {
  Bytes bytes;
  std::ignore = data_error_from([&] { bytes = read_file(file, Index{1} << 30, ErrorKind::data); });
  std::size_t end = 0;
  for (; count > 0 && as_text(bytes).find('\n', end) != std::string_view::npos; --count) {
    end = as_text(bytes).find('\n', end) + 1;
  }
  write_file_atomically(file, {as_text(bytes).substr(0, end)});
}

class MetricsFiles {
 public:
  void operator()(const event::TrainingStarted& started) {
    if (started.out.empty()) return;
    folder_.path = started.out;
    recent_ = {};
    keep_first_lines(folder_.metrics(), started.epochs_done);
    tensorboard_ = std::make_unique<EventFile>(folder_.tensorboard(), started.steps_done + 1);
    steps_per_point_ = std::clamp<Index>(started.steps / 1000, 1, 100);
    batch_size_ = static_cast<double>(started.run.global_batch_size);
  }

  void operator()(const event::StepFinished& step) {
    if (!tensorboard_) return;
    ++recent_.steps;
    recent_.loss += step.loss;
    recent_.seconds += step.seconds;
    if (step.step % steps_per_point_ != 0) return;
    tensorboard_->add_scalar(step.step, "train/loss", recent_.loss / recent_.steps);
    tensorboard_->add_scalar(step.step, "train/lr", step.learning_rate);
    tensorboard_->add_scalar(step.step, "train/images_per_second",
                             recent_.steps * batch_size_ / recent_.seconds);
    recent_ = {};
  }

  void operator()(const event::Scored& scored) {
    if (!tensorboard_) return;
    if (scored.assessment != nullptr)
      write_file_atomically(folder_.confusion(), {confusion_text(scored)});
    tensorboard_->add_scalar(scored.step, "val/loss", scored.scores.loss);
    Metrics metrics = scored.scores.metrics;
    // Dashboards expect val/top5 of every classification, however few its classes.
    if (metrics.contains(Metric::top1)) metrics[Metric::top5] = hits_in(scored.scores).top5;
    for (const auto& [metric, value] : metrics)
      tensorboard_->add_scalar(scored.step, fmt::format("val/{}", info_of(metric).name), value);
  }

  void operator()(const event::EpochFinished& epoch) {
    if (!tensorboard_) return;
    append_to_file(folder_.metrics(), epoch_line(epoch));
    tensorboard_->add_scalar(epoch.step, "train/epoch", static_cast<double>(epoch.epoch));
    if (epoch.accuracy) tensorboard_->add_scalar(epoch.step, "train/top1", epoch.accuracy->top1);
    tensorboard_->flush();
  }

  void operator()(const auto& /*other*/) {}

 private:
  RunFolder folder_;
  /// This stays null if the run has no folder.
  std::unique_ptr<EventFile> tensorboard_;
  Index steps_per_point_ = 1;
  double batch_size_ = 0;
  /// These are sums over the steps since the curves' last point.
  struct {
    double steps = 0;
    double loss = 0;
    double seconds = 0;
  } recent_;
};

}  // namespace

EventSink with_metrics_files(EventSink next) {
  return [next = std::move(next), files = std::make_shared<MetricsFiles>()](const Event& happened) {
    std::visit(*files, happened);
    next(happened);
  };
}

}  // namespace residua
