#include "compat/classifier/printer.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

namespace residua::compat::classifier {

Printer::Printer(const Session& session, LogStyle style)
    : log_(style.every_rank_prints || session.world().leads() ? &session.log() : nullptr),
      style_(std::move(style)),
      keras_(log_, style_.metrics, session.world().leads() ? style_.tensorboard : std::nullopt) {}

void Printer::info(const char* place, const std::string& text) const {
  if (log_ == nullptr) return;
  const auto microseconds = static_cast<Index>(1e6 * seconds_since_1970()) % 1'000'000;
  log_->err("I{}.{:06} {} {}] {}", local_time("%m%d %H:%M:%S"), microseconds, getpid(), place,
            text);
}

void Printer::hear(const Event& happened) {
  std::visit(keras_, happened);
  const auto stamp = [&] {
    timestamps_.push_back(fmt::format("'BatchTimestamp<batch_index: {}, timestamp: {}>'", steps_,
                                      seconds_since_1970()));
  };
  if (std::holds_alternative<event::TrainingStarted>(happened)) {
    since_logged_.lap();
    stamp();
  }
  // A window that begins with an epoch leaves out the validation before it.
  if (std::holds_alternative<event::EpochFinished>(happened) && steps_ == logged_steps_)
    since_logged_.lap();
  if (!std::holds_alternative<event::StepFinished>(happened) ||
      ++steps_ - logged_steps_ != style_.log_steps)
    return;
  const double seconds = since_logged_.lap();
  info("keras_utils.py:145",
       fmt::format("TimeHistory: {:.2f} seconds, {:.2f} examples/second between steps {} and {}",
                   seconds, static_cast<double>(style_.log_steps * style_.process_batch) / seconds,
                   logged_steps_, steps_));
  logged_steps_ = steps_;
  stamp();
}

void Printer::print_stats(const TrainingOutcome& outcome) const {
  if (log_ == nullptr) return;
  const event::EpochFinished& last = outcome.progress.last_epoch;
  Words entries;
  const auto add = [&](const char* name, double value) {
    entries.push_back(fmt::format("'{}': {}", name, python_real(value)));
  };
  if (last.validation) {
    add("accuracy_top_1", last.validation->top1);
    add("eval_loss", last.validation->loss + keras_.decay_loss());
  }
  add("loss", last.train_loss);
  if (last.accuracy) add("training_accuracy_top_1", last.accuracy->top1);
  if (style_.log_steps > 0) {
    entries.push_back(fmt::format("'step_timestamp_log': [{}]", join(timestamps_, ", ")));
    add("train_finish_time", seconds_since_1970());
    if (steps_ > 0)
      add("avg_exp_per_second",
          static_cast<double>(steps_ * style_.process_batch) / keras_.seconds());
  }
  info("classifier_trainer.py:447", "Run stats:");
  log_->err("{{{}}}", join(entries, ", "));
}

}  // namespace residua::compat::classifier
