#include "report/tensorboard.h"

#include "report/event_file.h"
#include "train/run_folder.h"

namespace residua {
namespace {

class Curves {
 public:
  void operator()(const event::TrainingStarted& started) {
    if (started.out.empty()) return;
    file_ =
        std::make_unique<EventFile>(RunFolder{started.out}.tensorboard(), started.steps_done + 1);
    steps_a_point_ = std::clamp<Index>(started.steps / 1000, 1, 100);
    batch_size_ = static_cast<double>(started.run.global_batch_size);
  }

  void operator()(const event::StepFinished& step) {
    if (!file_) return;
    ++recent_.steps;
    recent_.loss += step.loss;
    recent_.seconds += step.seconds;
    if (step.step % steps_a_point_ != 0) return;
    file_->add_scalar(step.step, "train/loss", recent_.loss / recent_.steps);
    file_->add_scalar(step.step, "train/lr", step.learning_rate);
    file_->add_scalar(step.step, "train/images_per_second",
                      recent_.steps * batch_size_ / recent_.seconds);
    recent_ = {};
  }

  void operator()(const event::Scored& scored) {
    if (!file_) return;
    file_->add_scalar(scored.step, "val/loss", scored.scores.loss);
    file_->add_scalar(scored.step, "val/top1", scored.scores.top1);
    file_->add_scalar(scored.step, "val/top5", scored.scores.top5);
  }

  void operator()(const event::EpochFinished& epoch) {
    if (!file_) return;
    file_->add_scalar(epoch.step, "train/epoch", static_cast<double>(epoch.epoch));
    if (epoch.accuracy) file_->add_scalar(epoch.step, "train/top1", epoch.accuracy->top1);
    file_->flush();
  }

  void operator()(const auto& /*other*/) {}

 private:
  std::unique_ptr<EventFile> file_;
  Index steps_a_point_ = 1;
  double batch_size_ = 0;
  struct {
    double steps = 0;
    double loss = 0;
    double seconds = 0;
  } recent_;
};

}  // namespace

EventSink with_tensorboard(EventSink next) {
  return [next = std::move(next), curves = std::make_shared<Curves>()](const Event& happened) {
    std::visit(*curves, happened);
    next(happened);
  };
}

}  // namespace residua
