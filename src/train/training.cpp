#include "train/training.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "base/machine.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "comm/timeline.h"
#include "config/config_file.h"
#include "config/specs.h"
#include "engine/loop.h"
#include "engine/rank_figures.h"
#include "engine/state.h"
#include "engine/step_audit.h"
#include "train/claimed_folder.h"
#include "train/evaluation.h"
#include "train/export.h"

namespace residua {
namespace {

class Training {
 public:
  explicit Training(RunSetup& setup)
      : setup_(setup),
        settings_(setup.settings),
        world_(*setup.world),
        steps_per_epoch_(setup.steps_per_epoch()),
        schedule_(schedule_of(settings_, steps_per_epoch_)),
        epochs_(divide_up(schedule_.total_steps, steps_per_epoch_)),
        cadence_(settings_.saving.checkpoint_every) {}

  TrainingOutcome run() {
    const Stopwatch clock;
    // A batch that does not fit is refused before a folder is made.
    check_fits(setup_.backend(), *setup_.network, setup_.program_spec(passes()),
               setup_.backend().available_bytes());
    const std::string& export_folder = settings_.saving.export_folder;
    if (!export_folder.empty())
      world_.on_leader([&] { prepare_export(export_folder, settings_.output.out); });
    if (saves()) claim_folder();
    const EnergyUse energy = finished() ? EnergyUse{} : train();
    if (!export_folder.empty()) world_.on_leader([&] { export_model(export_folder); });
    const std::optional<Scores>& scores = progress_.last_epoch.validation;
    const double target = settings_.length.target_accuracy;
    return {setup_.summary(),
            folder_,
            progress_,
            finished(),
            std::ssize(progress_.skipped) + (scores ? scores->skipped_images : 0),
            clock.seconds(),
            energy,
            target == never ? std::nullopt : std::optional(target),
            saves()};
  }

 private:
  EnergyUse train() {
    const std::string device = setup_.backend().info().identity;
    Meter meter(device);
    start();
    const Index first_step = progress_.step;
    meter.start();
    while (!finished() && train_open_epoch()) close_epoch();
    if (progress_.step > 0) save_checkpoint();
    return gather_energy(world_, meter.stop(), device.empty(),
                         (progress_.step - first_step) * settings_.batch.global_size);
  }

  [[nodiscard]] bool finished() const {
    return progress_.closed_epochs >= epochs_ || progress_.reached_target;
  }

  [[nodiscard]] bool saves() const { return !settings_.saving.no_save; }

  [[nodiscard]] std::vector<Pass> passes() const {
    return setup_.data.validation ? std::vector{Pass::training, Pass::inference}
                                  : std::vector{Pass::training};
  }

  // Only rank 0 touches the folder, so the others need not share its file system.
  void claim_folder() {
    const CheckpointNotes notes = notes_from_text(world_.from_leader([&] {
      folder_ = claimed_.emplace(setup_).folder;
      return notes_as_text(claimed_->checkpoint ? claimed_->checkpoint->notes : CheckpointNotes{});
    }));
    progress_ = notes.progress;
    // Under --extend the length may have changed. A run that ended in mid-epoch reopens that epoch,
    // and one that is now past its end counts as finished.
    if (progress_.step < schedule_.total_steps && !progress_.reached_target) {
      progress_.closed_epochs =
          std::min(progress_.closed_epochs, progress_.step / steps_per_epoch_);
    } else if (progress_.step > schedule_.total_steps) {
      progress_.closed_epochs = std::max(progress_.closed_epochs, epochs_);
    }
    setup_.backend().adopt_choices(notes.kernel_choices);
  }

  void start() {
    engine_.emplace(setup_.make_engine(passes()));
    if (progress_.step > 0) {
      restore_checkpoint(*engine_, claimed_ ? &claimed_->checkpoint.value().file : nullptr);
    } else if (saves()) {
      world_.on_leader([&] { save_config(); });
    }
    if (claimed_) claimed_->checkpoint.reset();
    loader_.emplace(setup_.make_loader(/*training=*/true));
    if (setup_.data.validation) validation_.emplace(setup_.make_loader(/*training=*/false));
    if (!setup_.backend().shares_host_memory()) audit_first_step();
    hold_stop_signals();
    // Once the start is announced, a signal to any rank must lead to a checkpoint and a result.
    world_.barrier();
    setup_.sink(event::TrainingStarted{setup_.summary(), setup_.data.train->size(),
                                       setup_.data.validation ? setup_.data.validation->size() : 0,
                                       epochs_, schedule_.total_steps, folder_.path, progress_.step,
                                       progress_.closed_epochs});
    since_checkpoint_.lap();
  }

  // A resumed run writes config.yaml only once it has saved a checkpoint, so that the file, given
  // as --config, always matches the newest checkpoint. On several ranks it has the global batch,
  // which suits any number.
  void save_config() {
    if (std::exchange(config_saved_, true)) return;
    RunSettings saved = settings_;
    (world_.size() > 1 ? saved.batch.size : saved.batch.global_size) = unset;
    write_file_atomically(folder_.config(), {config_as_yaml(saved)});
  }

  // A GPU's convolutions come from the site's library and driver, which no test of ours has met. So
  // one step is checked against the reference and then undone.
  void audit_first_step() {
    const Batch& batch = loader_->load(progress_.step * settings_.batch.accumulate);
    require_sound_training_step(*engine_, batch, progress_.step, schedule_.rate_at(progress_.step));
    waited_before_ = loader_->waited_seconds();
  }

  [[nodiscard]] Range open_epoch() const {
    const Index first = progress_.closed_epochs * steps_per_epoch_;
    return {first, std::min(first + steps_per_epoch_, schedule_.total_steps)};
  }

  /// Returns the first of --eval-at-steps from `step` on, or max_steps if there is none.
  [[nodiscard]] Index next_scoring(Index step) const {
    const std::vector<double>& steps = settings_.length.eval_at_steps;
    const auto next = std::ranges::lower_bound(steps, static_cast<double>(step));
    return next == steps.end() ? max_steps : static_cast<Index>(std::ceil(*next));
  }

  /// Trains to the end of the open epoch, pausing at --eval-at-steps. It returns false if a signal
  /// or the time limit stopped it before.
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

  // One all-reduce tells every rank the loss, and whether any rank wants to save or stop, so that
  // all do so after the same step. The result is false to stop.
  bool after_step(const StepOutcome& step) {
    const bool out_of_time = seconds_since_process_start() >= settings_.length.time_limit;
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
      fail("training diverged: the loss is not finite ({}) at step {}.", std::abs(loss),
           step.step + 1, Remedy("Lower --lr, or raise --warmup-epochs."));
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
    setup_.sink(event::StepFinished{progress_.step, progress_.closed_epochs + 1, loss, seconds,
                                    step.learning_rate, step.decay_loss, accuracy, step.loss,
                                    step.hits.over(std::max(step.images, 1.0)), times});
    checkpoint_due_ = save > 0 || cadence_.due_at(Cadence::Unit::steps, progress_.step);
    // If validation comes next, the checkpoint waits for it, so that resuming cannot skip it.
    if (checkpoint_due_ && stop == 0 && progress_.step < pause_) save_checkpoint();
    return stop == 0;
  }

  // The weights file is written before validation, so that a bad validation image cannot cost the
  // model. A checkpoint, if one is due, follows validation.
  void close_epoch() {
    const auto steps = static_cast<double>(progress_.step - progress_.last_epoch.step);
    event::EpochFinished& epoch = progress_.last_epoch;
    epoch = {progress_.closed_epochs + 1,
             progress_.step,
             progress_.epoch_loss_sum / steps,
             schedule_.rate_at(progress_.step - 1),
             steps * static_cast<double>(settings_.batch.global_size) / progress_.epoch_seconds,
             progress_.epoch_waited_seconds / progress_.epoch_seconds,
             std::nullopt};
    save([&] { save_weights(*engine_, setup_.card, folder_.last_weights()); });
    if (engine_->spec().counts_hits) epoch.accuracy = progress_.epoch_accuracy_sum.over(steps);
    const bool due = !settings_.length.eval_at_steps.empty()
                         ? next_scoring(epoch.step) == epoch.step
                         : epoch.epoch % settings_.length.eval_every == 0;
    if (validation_ && (due || epoch.epoch == epochs_)) {
      if (!progress_.reached_target) score();
      epoch.validation = scores_;
    }
    ++progress_.closed_epochs;
    progress_.epoch_loss_sum = progress_.epoch_seconds = progress_.epoch_waited_seconds = 0;
    progress_.epoch_accuracy_sum = {};
    count_skipped();
    setup_.sink(epoch);
    if ((checkpoint_due_ || cadence_.due_at(Cadence::Unit::epochs, epoch.epoch)) && !finished())
      save_checkpoint();
  }

  void score() {
    setup_.sink(event::ScoringStarted{progress_.step});
    const Stopwatch clock;
    Confusion confusion{setup_.card.classes};
    const Scores& scores = scores_ = evaluate(*engine_, *validation_, setup_.sink, &confusion);
    progress_.scoring_seconds += clock.seconds();
    progress_.reached_target = scores.top1 >= settings_.length.target_accuracy;
    if (scores.top1 > progress_.best_top1.value_or(-1)) {
      progress_.best_top1 = scores.top1;
      save([&] { save_weights(*engine_, setup_.card, folder_.best_weights()); });
    }
    setup_.sink(event::Scored{progress_.step, scores, progress_.step == open_epoch().end,
                              progress_.reached_target, &confusion});
  }

  void export_model(const std::filesystem::path& folder) {
    const std::filesystem::path weights = (engine_ ? RunFolder{folder} : folder_).last_weights();
    if (engine_) save_weights(*engine_, setup_.card, weights);
    export_weights_file(weights, *setup_.network, setup_.card, folder);
  }

  void count_skipped() {
    progress_.skipped.merge(skipped_by_any(world_, loader_->skipped()));
    loader_->check_skipped_in_all(std::ssize(progress_.skipped));
    progress_.skipped_steps = engine_->skipped_steps();
  }

  void save_checkpoint() {
    count_skipped();
    if (!saves()) return;
    std::vector<NamedTensor> optimizer_state = engine_->optimizer().gather_own_state(*engine_);
    save([&] {
      residua::save_checkpoint(
          *engine_, std::move(optimizer_state), setup_.card,
          {setup_.identity, progress_, setup_.backend().choices(), engine_->spec().precision},
          folder_.checkpoint(progress_.step));
      save_config();
      claimed_->prune(progress_.step, settings_.saving.keep_checkpoints);
      setup_.sink(event::CheckpointSaved{progress_.step, folder_.checkpoint(progress_.step)});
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
    world_.on_leader(write);
    record_span(Track::steps, "save", clock.seconds());
  }

  RunSetup& setup_;
  const RunSettings& settings_;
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
  /// Training next pauses after this step, to validate or to close the epoch.
  Index pause_ = 0;
  Scores scores_;
  bool checkpoint_due_ = false;
  bool config_saved_ = false;
  double waited_before_ = 0;
};

}  // namespace

RunSetup set_up_training(const Request& request, const EventSink& sink, SetupInputs inputs) {
  const std::string found = inputs.world->from_leader([&] {
    // The folder is not locked yet. Its checkpoint is read again when it is, with the warnings.
    const auto out = request.text("out");
    const auto checkpoint =
        out ? newest_checkpoint({*out}, [](const std::string& /*text*/) {}) : std::nullopt;
    return checkpoint ? notes_as_text(checkpoint->notes) : "";
  });
  if (found.empty()) return set_up_run(request, sink, std::move(inputs));
  const CheckpointNotes earlier = notes_from_text(found);
  inputs.earlier_precision = earlier.precision;
  try {
    const Request completed =
        with_inherited_options(request, earlier.identity, inputs.world->size());
    return set_up_run(completed, sink, std::move(inputs));
  } catch (const Error& error) {
    Problem problem = problem_of(error);
    problem.remedy =
        Remedy("{}{}The options that you left out come from the run that --out already holds.",
               problem.remedy.text(), problem.remedy.parts.empty() ? "" : " ");
    raise_problem(problem);
  }
}

TrainingOutcome run_training(RunSetup& setup) { return Training(setup).run(); }

}  // namespace residua
