#include "train/training.h"

#include <cmath>

#include "base/error.h"
#include "base/stopwatch.h"
#include "train/config_file.h"
#include "train/defaults.h"
#include "train/evaluation.h"
#include "train/loop.h"
#include "train/weights.h"

namespace residua {
namespace {

Schedule schedule_of(const RunConfig& config, Index steps_per_epoch) {
  return {config.schedule.value(), config.lr.value(),
          std::llround(config.warmup_epochs.value() * static_cast<double>(steps_per_epoch)),
          total_steps(config, steps_per_epoch)};
}

/// With absolute paths, so that the file works from any folder.
void save_config(RunConfig config, const std::filesystem::path& path) {
  for (auto* input : {&config.data, &config.val_data, &config.weights, &config.image_folder,
                      &config.index_folder}) {
    if (*input) *input = std::filesystem::absolute(**input).lexically_normal().string();
  }
  write_file_atomically(path, {config_as_yaml(config)});
}

class Training {
 public:
  explicit Training(Job& job)
      : job_(job),
        engine_(job.make_engine(job.data.validation ? std::vector{Pass::training, Pass::inference}
                                                    : std::vector{Pass::training})),
        loader_(job.make_loader(job.data.train.value(), /*training=*/true)),
        schedule_(schedule_of(job.config, loader_.batches_per_epoch())) {
    if (job.data.validation) {
      validation_.emplace(job.make_loader(*job.data.validation, /*training=*/false));
    }
    outcome_.run = job.summary();
    outcome_.folder = create_run_folder(job.config.out, job.card.model);
  }

  TrainingOutcome run() {
    const Stopwatch clock;
    const Index per_epoch = loader_.batches_per_epoch();
    const Index epochs = divide_up(schedule_.total_steps, per_epoch);
    save_config(job_.config, outcome_.folder.config());
    job_.sink(event::TrainingStarted{outcome_.run, job_.data.train.value().size(),
                                     job_.data.validation ? job_.data.validation->size() : 0,
                                     epochs, schedule_.total_steps, outcome_.folder.path});
    for (Index epoch = 1; epoch <= epochs; ++epoch) {
      outcome_.last_epoch = train_epoch(
          epoch, {(epoch - 1) * per_epoch, std::min(epoch * per_epoch, schedule_.total_steps)});
      save_and_validate();
      job_.sink(outcome_.last_epoch);
    }
    outcome_.skipped_images =
        std::ssize(loader_.skipped()) + (validation_ ? std::ssize(validation_->skipped()) : 0);
    outcome_.input_wait = loader_.waited_seconds() / training_seconds_;
    outcome_.skipped_steps = engine_.skipped_steps();
    outcome_.images_per_second = images_in(schedule_.total_steps) / training_seconds_;
    outcome_.seconds = clock.seconds();
    return outcome_;
  }

 private:
  event::EpochFinished train_epoch(Index epoch, Range steps) {
    event::EpochFinished finished;
    finished.epoch = epoch;
    finished.step = steps.end;
    double seconds = 0;
    const double waited_before = loader_.waited_seconds();
    const auto on_step = [&](const StepOutcome& step) {
      if (!std::isfinite(step.loss)) {
        fail(
            "training diverged: the loss is not finite ({}) at step {}. Lower --lr, or raise "
            "--warmup-epochs.",
            std::abs(step.loss), step.step + 1);
      }
      finished.train_loss += step.loss / static_cast<double>(steps.size());
      finished.learning_rate = step.learning_rate;
      seconds += step.seconds;
      job_.sink(event::StepFinished{step.step + 1, epoch, step.loss, step.seconds});
    };
    run_steps(
        engine_, Pass::training, steps,
        [this](Index step) -> const Batch& { return loader_.load(step); }, schedule_, on_step);
    finished.images_per_second = images_in(steps.size()) / seconds;
    finished.input_wait = (loader_.waited_seconds() - waited_before) / seconds;
    training_seconds_ += seconds;
    return finished;
  }

  // Saving comes first, so that a bad validation image cannot cost the epoch's work.
  void save_and_validate() {
    save_weights(engine_, job_.card, outcome_.folder.last_weights());
    if (!validation_) return;
    const Scores scores = evaluate(engine_, *validation_);
    outcome_.last_epoch.validation = scores;
    if (scores.top1 > outcome_.best_top1.value_or(-1)) {
      outcome_.best_top1 = scores.top1;
      save_weights(engine_, job_.card, outcome_.folder.best_weights());
    }
  }

  [[nodiscard]] double images_in(Index steps) const {
    return static_cast<double>(steps * job_.batch_size());
  }

  Job& job_;
  Engine engine_;
  Loader loader_;
  std::optional<Loader> validation_;
  Schedule schedule_;
  TrainingOutcome outcome_;
  double training_seconds_ = 0;
};

}  // namespace

TrainingOutcome run_training(Job& job) { return Training(job).run(); }

}  // namespace residua
