#include "compat/keras_log.h"

namespace residua::compat {
namespace {

std::string keras_number(double value) {
  return std::abs(value) > 1e-3 ? fmt::format("{:.4f}", value) : fmt::format("{:.4e}", value);
}

}  // namespace

Metrics metrics_of(const MetricNames& names, double loss, Hits accuracy) {
  Metrics metrics{{"loss", loss}};
  if (!names.top1.empty()) metrics.emplace_back(names.top1, accuracy.top1);
  if (!names.top5.empty()) metrics.emplace_back(names.top5, accuracy.top5);
  return metrics;
}

KerasLog::KerasLog(const Log* log, MetricNames names, std::optional<std::string> tensorboard)
    : log_(log), names_(std::move(names)), tensorboard_(std::move(tensorboard)) {}

void KerasLog::operator()(const event::TrainingStarted& started) {
  epochs_ = started.epochs;
  if (tensorboard_) {
    const std::filesystem::path folder = *tensorboard_;
    training_ = std::make_unique<EventFile>(folder / "train", started.epochs_done);
    if (started.val_images > 0)
      validation_ = std::make_unique<EventFile>(folder / "validation", started.epochs_done);
  }
  open_epoch(started.epochs_done + 1);
}

void KerasLog::operator()(const event::StepFinished& step) {
  ++steps_;
  decay_loss_ = step.decay_loss;
}

void KerasLog::operator()(const event::EpochFinished& epoch) {
  const double seconds = epoch_clock_.seconds();
  seconds_ += seconds;
  std::string line = fmt::format("{0}/{0} - {1:.0f}s", steps_, seconds);
  const auto add = [&](const char* prefix, const Metrics& metrics, EventFile* file) {
    for (const auto& [name, value] : metrics) {
      line += fmt::format(" - {}{}: {}", prefix, name, keras_number(value));
      if (file != nullptr) file->add_scalar(epoch.epoch - 1, "epoch_" + name, value);
    }
    if (file != nullptr) file->flush();
  };
  if (training_) training_->add_scalar(epoch.epoch - 1, "epoch_learning_rate", epoch.learning_rate);
  add("", metrics_of(names_, epoch.train_loss, epoch.accuracy.value_or(Hits{})), training_.get());
  if (const auto& scores = epoch.validation) {
    add("val_", metrics_of(names_, scores->loss + decay_loss_, hits_in(*scores)),
        validation_.get());
  }
  if (log_ != nullptr) {
    log_->out("{} - {:.0f}s/epoch - {:.0f}ms/step", line, seconds,
              1e3 * seconds / static_cast<double>(std::max<Index>(steps_, 1)));
  }
  if (epoch.epoch < epochs_) open_epoch(epoch.epoch + 1);
}

void KerasLog::open_epoch(Index number) {
  if (log_ != nullptr) log_->out("Epoch {}/{}", number, epochs_);
  steps_ = 0;
  epoch_clock_.lap();
}

}  // namespace residua::compat
