#include "train/training.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "train/config_file.h"
#include "train/evaluation.h"
#include "train/export.h"
#include "train/kfac.h"
#include "train/learning.h"
#include "train/limits.h"
#include "train/loop.h"
#include "train/ranks.h"
#include "train/recipe.h"
#include "train/step_audit.h"
#include "train/weights.h"

namespace residua {
namespace {

/// With absolute paths and the global batch, so that the file works from any folder and on any
/// number of ranks.
void save_config(const Job& job, const std::filesystem::path& path) {
  RunConfig config = job.config;
  for (auto* input : {&config.data, &config.val_data, &config.weights, &config.image_folder,
                      &config.index_folder}) {
    if (*input && std::filesystem::exists(**input))
      *input = std::filesystem::absolute(**input).lexically_normal().string();
  }
  if (job.world->size() > 1) {
    config.global_batch_size = job.global_batch_size();
    config.batch_size.reset();
  }
  write_file_atomically(path, {config_as_yaml(config)});
}

class Training {
 public:
  explicit Training(Job& job)
      : job_(job),
        world_(*job.world),
        steps_per_epoch_(job.steps_per_epoch()),
        schedule_(schedule_of(job.config, job.global_batch_size(), steps_per_epoch_)),
        epochs_(divide_up(schedule_.total_steps, steps_per_epoch_)),
        cadence_(job.config.checkpoint_every.value_or(Cadence{})) {}

  TrainingOutcome run() {
    const Stopwatch clock;
    // A batch that does not fit is refused before a folder is made.
    job_.check_fits(passes());
    world_.on_leader([&] {
      if (job_.config.export_folder)
        prepare_export(*job_.config.export_folder, job_.config.out.value_or(""));
      return std::string();
    });
    if (saves()) claim_folder();
    const EnergyUse energy = finished() ? EnergyUse{} : train();
    world_.on_leader([&] {
      if (job_.config.export_folder) export_model(*job_.config.export_folder);
      return std::string();
    });
    const std::optional<Scores>& scores = progress_.last_epoch.validation;
    return {job_.summary(),
            folder_,
            progress_,
            finished(),
            std::ssize(progress_.skipped) + (scores ? scores->skipped_images : 0),
            clock.seconds(),
            job_.config.target_accuracy,
            saves(),
            energy};
  }

 private:
  EnergyUse train() {
    const std::string device = job_.backend->info().identity;
    Meter meter(device);
    start();
    const Index first_step = progress_.step;
    meter.start();
    while (!finished() && train_open_epoch()) close_epoch();
    if (progress_.step > 0) save_checkpoint();
    return gather_energy(world_, meter.stop(), device.empty(),
                         (progress_.step - first_step) * job_.global_batch_size());
  }

  [[nodiscard]] bool finished() const {
    return progress_.closed_epochs >= epochs_ || progress_.reached_target;
  }

  [[nodiscard]] bool saves() const { return !job_.config.no_save.value_or(false); }

  [[nodiscard]] std::vector<Pass> passes() const {
    return job_.data.validation ? std::vector{Pass::training, Pass::inference}
                                : std::vector{Pass::training};
  }

  // Only rank 0 needs to see the folder.
  void claim_folder() {
    const CheckpointNotes notes = notes_from_text(world_.on_leader([&] {
      claimed_.emplace(job_.config.out, job_.card.model, recipe_of(job_),
                       job_.config.extend.value_or(false), job_.sink);
      folder_ = claimed_->folder();
      return notes_as_text(claimed_->notes());
    }));
    progress_ = notes.progress;
    // A run that is extended may have ended in mid-epoch, and one that is cut may be past its end.
    if (progress_.step < schedule_.total_steps && !progress_.reached_target) {
      progress_.closed_epochs =
          std::min(progress_.closed_epochs, progress_.step / steps_per_epoch_);
    } else if (progress_.step > schedule_.total_steps) {
      progress_.closed_epochs = std::max(progress_.closed_epochs, epochs_);
    }
    job_.backend->adopt_choices(notes.kernel_choices);
    if (progress_.step > 0) keep_precision(notes.precision);
  }

  /// The same command must go on as it began, whatever auto would choose today.
  void keep_precision(Precision earlier) {
    RunConfig& config = job_.config;
    if (!config.auto_precision || config.precision == earlier || !job_.backend->supports(earlier))
      return;
    config.auto_precision = false;
    config.precision = earlier;
    job_.check_fits(passes());
  }

  void start() {
    engine_.emplace(job_.make_engine(passes()));
    world_.on_leader([&] {
      if (claimed_ && claimed_->checkpoint()) load_checkpoint(*engine_, *claimed_->checkpoint());
      if (claimed_) save_config(job_, folder_.config());
      return std::string();
    });
    if (progress_.step > 0) {
      scatter_kfac_state(*engine_, claimed_ ? &claimed_->checkpoint().value() : nullptr);
      broadcast_state(*engine_);
    }
    if (claimed_) claimed_->checkpoint().reset();
    loader_.emplace(job_.make_loader(*job_.data.train, /*training=*/true));
    if (job_.data.validation)
      validation_.emplace(job_.make_loader(*job_.data.validation, /*training=*/false));
    if (!job_.backend->shares_host_memory()) audit_first_step();
    hold_stop_signals();
    // Once the start is announced, a signal to any rank must lead to a checkpoint and a result.
    world_.barrier();
    job_.sink(event::TrainingStarted{job_.summary(), job_.data.train->size(),
                                     job_.data.validation ? job_.data.validation->size() : 0,
                                     epochs_, schedule_.total_steps, folder_.path, progress_.step,
                                     progress_.closed_epochs});
    since_checkpoint_.lap();
  }

  // A GPU's convolutions come from a library and a driver that no test of ours has met.
  void audit_first_step() {
    const Batch& batch = loader_->load(progress_.step * job_.config.accumulate.value_or(1));
    require_sound_training_step(*engine_, batch, progress_.step, schedule_.rate_at(progress_.step));
    waited_before_ = loader_->waited_seconds();
  }

  [[nodiscard]] Range open_epoch() const {
    const Index first = progress_.closed_epochs * steps_per_epoch_;
    return {first, std::min(first + steps_per_epoch_, schedule_.total_steps)};
  }

  /// The first of --eval-at-steps from `step` on.
  [[nodiscard]] Index next_scoring(Index step) const {
    if (!job_.config.eval_at_steps) return max_steps;
    const auto next =
        std::ranges::lower_bound(*job_.config.eval_at_steps, static_cast<double>(step));
    return next == job_.config.eval_at_steps->end() ? max_steps
                                                    : static_cast<Index>(std::ceil(*next));
  }

  /// False if it was asked to stop.
  bool train_open_epoch() {
    bool go_on = true;
    while (go_on && progress_.step < open_epoch().end) {
      pause_ = std::min(next_scoring(progress_.step + 1), open_epoch().end);
      run_steps(
          *engine_, Pass::training, {progress_.step, pause_},
          [this](Index batch) -> const Batch& { return loader_->load(batch); }, schedule_,
          [&](const StepOutcome& step) { go_on = after_step(step); }, [&] { return go_on; });
      if (progress_.step < pause_ || pause_ == open_epoch().end) break;
      score();
      if (progress_.reached_target) return true;
      if (checkpoint_due_ && go_on) save_checkpoint();
    }
    return go_on || progress_.step == schedule_.total_steps;
  }

  // One sum tells every rank the loss, and whether any of them wants to save or stop.
  bool after_step(const StepOutcome& step) {
    const bool out_of_time =
        job_.config.time_limit && seconds_since_process_start() >= *job_.config.time_limit;
    const double waited =
        loader_->waited_seconds() - std::exchange(waited_before_, loader_->waited_seconds());
    Stopwatch agreeing;
    std::array<double, 7> sums{step.loss * step.images,
                               step.images,
                               stop_requests() > 0 || out_of_time ? 1.0 : 0.0,
                               cadence_.due_after(since_checkpoint_.seconds()) ? 1.0 : 0.0,
                               waited,
                               step.hits.top1,
                               step.hits.top5};
    world_.sum(sums);
    const auto [loss_sum, images, stop, save, all_waited, top1, top5] = sums;
    const double loss = loss_sum / std::max(images, 1.0);
    if (!std::isfinite(loss)) {
      fail(
          "training diverged: the loss is not finite ({}) at step {}. Lower --lr, or raise "
          "--warmup-epochs.",
          std::abs(loss), step.step + 1);
    }
    const double seconds = step.seconds + agreeing.seconds();
    progress_.step = step.step + 1;
    progress_.epoch_loss_sum += loss;
    const Hits accuracy = Hits{top1, top5}.over(std::max(images, 1.0));
    progress_.epoch_accuracy_sum.top1 += accuracy.top1;
    progress_.epoch_accuracy_sum.top5 += accuracy.top5;
    progress_.epoch_seconds += seconds;
    progress_.training_seconds += seconds;
    progress_.epoch_waited_seconds += all_waited / world_.size();
    progress_.waited_seconds += all_waited / world_.size();
    RankTimes times = step.split(waited);
    times.communication += seconds - step.seconds;
    job_.sink(event::StepFinished{progress_.step, progress_.closed_epochs + 1, loss, seconds,
                                  step.learning_rate, step.decay_loss, accuracy, step.loss,
                                  step.hits.over(std::max(step.images, 1.0)), times});
    checkpoint_due_ = save > 0 || cadence_.due_at_step(progress_.step);
    // At a pause it waits for the scores.
    if (checkpoint_due_ && stop == 0 && progress_.step < pause_) save_checkpoint();
    return stop == 0;
  }

  // Saving comes first, so that a bad validation image cannot cost the epoch's work.
  void close_epoch() {
    event::EpochFinished& epoch = progress_.last_epoch;
    const auto steps = static_cast<double>(progress_.step - epoch.step);
    epoch = {progress_.closed_epochs + 1,
             progress_.step,
             progress_.epoch_loss_sum / steps,
             schedule_.rate_at(progress_.step - 1),
             steps * static_cast<double>(job_.global_batch_size()) / progress_.epoch_seconds,
             progress_.epoch_waited_seconds / progress_.epoch_seconds,
             std::nullopt};
    save([&] { save_weights(*engine_, job_.card, folder_.last_weights()); });
    if (engine_->spec().counts_hits) epoch.accuracy = progress_.epoch_accuracy_sum.over(steps);
    const bool due = job_.config.eval_at_steps
                         ? next_scoring(epoch.step) == epoch.step
                         : epoch.epoch % job_.config.eval_every.value_or(1) == 0;
    if (validation_ && (due || epoch.epoch == epochs_)) {
      if (!progress_.reached_target) score();
      epoch.validation = scores_;
    }
    ++progress_.closed_epochs;
    progress_.epoch_loss_sum = progress_.epoch_seconds = progress_.epoch_waited_seconds = 0;
    progress_.epoch_accuracy_sum = {};
    count_skipped();
    job_.sink(epoch);
    if ((checkpoint_due_ || cadence_.due_at_epoch(epoch.epoch)) && !finished()) save_checkpoint();
  }

  void score() {
    job_.sink(event::ScoringStarted{progress_.step});
    const Stopwatch clock;
    Confusion confusion{job_.card.classes};
    const Scores& scores = scores_ = evaluate(*engine_, *validation_, job_.sink, &confusion);
    progress_.scoring_seconds += clock.seconds();
    progress_.reached_target = scores.top1 >= job_.config.target_accuracy.value_or(2);
    if (scores.top1 > progress_.best_top1.value_or(-1)) {
      progress_.best_top1 = scores.top1;
      save([&] { save_weights(*engine_, job_.card, folder_.best_weights()); });
    }
    job_.sink(event::Scored{progress_.step, scores, progress_.step == open_epoch().end,
                            progress_.reached_target, &confusion});
  }

  void export_model(const std::filesystem::path& folder) {
    const std::filesystem::path weights = (engine_ ? RunFolder{folder} : folder_).last_weights();
    if (engine_) save_weights(*engine_, job_.card, weights);
    export_weights_file(weights, *job_.network, job_.card, folder);
  }

  void count_skipped() {
    progress_.skipped.merge(skipped_by_any(world_, loader_->skipped()));
    loader_->check_skipped_in_all(std::ssize(progress_.skipped));
    progress_.skipped_steps = engine_->skipped_steps();
  }

  void save_checkpoint() {
    count_skipped();
    if (!saves()) return;
    std::vector<NamedTensor> kfac_state = gather_kfac_state(*engine_);
    save([&] {
      residua::save_checkpoint(
          *engine_, std::move(kfac_state), job_.card,
          {recipe_of(job_), progress_, job_.backend->choices(), engine_->spec().precision},
          folder_.checkpoint(progress_.step));
      claimed_->prune(progress_.step, job_.config.keep_checkpoints.value_or(3));
      job_.sink(event::CheckpointSaved{progress_.step, folder_.checkpoint(progress_.step)});
    });
    since_checkpoint_.lap();
  }

  void save(const std::function<void()>& write) {
    if (!ranks_hold_the_same_weights(*engine_)) {
      fail(
          "the ranks' weights differ at step {}, so nothing more was saved. The MPI library or a "
          "device gives different sums; check each device with residua verify.",
          progress_.step);
    }
    if (!saves()) return;
    const Stopwatch clock;
    world_.on_leader([&] {
      write();
      return std::string();
    });
    world_.record(Timeline::Track::steps, "save", clock.seconds());
  }

  Job& job_;
  World& world_;
  Index steps_per_epoch_;
  Schedule schedule_;
  Index epochs_;
  Cadence cadence_;
  std::optional<ClaimedFolder> claimed_;
  RunFolder folder_;
  Progress progress_;
  std::optional<Engine> engine_;
  std::optional<Loader> loader_;
  std::optional<Loader> validation_;
  Stopwatch since_checkpoint_;
  /// The step after which it next scores or closes an epoch.
  Index pause_ = 0;
  Scores scores_;
  bool checkpoint_due_ = false;
  double waited_before_ = 0;
};

}  // namespace

TrainingOutcome run_training(Job& job) { return Training(job).run(); }

}  // namespace residua
