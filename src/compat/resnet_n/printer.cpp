#include "compat/resnet_n/printer.h"

#include "base/text.h"

namespace residua::compat::resnet_n {

Printer::Printer(const Log& log, LogStyle style)
    : log_(log), style_(std::move(style)), keras_(&log, {"top1", "top5"}, style_.tensorboard) {}

void Printer::hear(const Event& happened) {
  std::visit(*this, happened);
  if (!style_.own_loop) std::visit(keras_, happened);
}

void Printer::operator()(const event::TrainingStarted& started) {
  global_batch_ = started.run.global_batch_size;
  shown_step_ = started.steps_done;
  closed_epochs_ = started.epochs_done;
  if (started.steps_done > 0) {
    log_.out("Restored from {}",
             printable(RunFolder{started.out}.checkpoint(started.steps_done).string()));
  } else if (style_.own_loop && !started.out.empty()) {
    log_.out("Initializing from scratch.");
  }
  if (style_.own_loop && style_.tensorboard)
    summaries_ = std::make_unique<EventFile>(*style_.tensorboard, started.steps_done + 1);
  since_shown_.lap();
  epoch_clock_.lap();
}

void Printer::operator()(const event::StepFinished& step) {
  training_seconds_ = epoch_clock_.seconds();
  if (step.step % style_.display_every != 0) return;
  const Index steps = step.step - std::exchange(shown_step_, step.step);
  log_.out("global_step: {} images_per_sec: {:.1f}", step.step,
           static_cast<double>(steps * global_batch_) / since_shown_.lap());
}

void Printer::operator()(const event::EpochFinished& epoch) {
  closed_epochs_ = epoch.epoch;
  const double with_validation = epoch_clock_.lap();
  log_.out("epoch: {} time_taken: {:.1f}", epoch.epoch - 1,
           style_.own_loop ? training_seconds_ : with_validation);
  if (!style_.own_loop) return;
  Words figures;
  const auto add = [&](bool validation, double loss, Hits accuracy) {
    for (const auto& [name, value] : metrics_of({"top1", "top5"}, loss, accuracy)) {
      figures.push_back(
          fmt::format("{}{}: {}", validation ? "val_" : "", name, python_real(value)));
      if (summaries_)
        summaries_->add_scalar(epoch.step, (validation ? "val_" : "train_") + name, value);
    }
  };
  add(false, epoch.train_loss, epoch.accuracy.value_or(Hits{}));
  if (const auto& scores = epoch.validation) add(true, scores->loss, {scores->top1, scores->top5});
  if (summaries_) summaries_->flush();
  log_.out("{}", join(figures, " - "));
}

void Printer::operator()(const event::CheckpointSaved&
                             saved) {  // NOLINT(*-member-function-const): the template would win.
  if (style_.own_loop)
    log_.out("Saved checkpoint for epoch {}: {}", closed_epochs_, printable(saved.file.string()));
}

}  // namespace residua::compat::resnet_n
