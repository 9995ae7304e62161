#include "train/training.h"

#include <cmath>
#include <utility>

#include "base/checksum.h"
#include "base/error.h"
#include "base/signals.h"
#include "base/stopwatch.h"
#include "config/specs.h"
#include "engine/loop.h"
#include "engine/rank_figures.h"
#include "engine/state.h"
#include "engine/step_audit.h"
#include "graph/buffers.h"
#include "train/evaluation.h"
#include "train/export.h"
#include "train/guarded_loader.h"
#include "train/head_start.h"
#include "train/run_saver.h"

namespace residua {
namespace {

/// Thrown on all ranks at once to leave the loop, at a point where the state can be saved. Without
/// a problem, the run was asked to stop.
struct Halt : std::exception {
  explicit Halt(std::optional<Problem> cause = {}) : problem(std::move(cause)) {}

  std::optional<Problem> problem;
};

class Training {
 public:
  explicit Training(RunSetup& setup)
      : setup_(setup),
        settings_(setup.settings),
        world_(*setup.world),
        steps_per_epoch_(setup.steps_per_epoch()),
        schedule_(schedule_of(settings_, steps_per_epoch_)),
        epochs_(divide_up(schedule_.total_steps, steps_per_epoch_)),
        cadence_(settings_.saving.checkpoint_every),
        saver_(setup),
        features_(setup, schedule_.total_steps) {}

  TrainingOutcome run() {
    const Stopwatch clock;
    // A batch that does not fit is refused before a folder is made.
    check_fits(setup_.backend(), features_.stepped_part(), setup_.program_spec(passes()),
               setup_.backend().available_bytes());
    const std::string& export_folder = settings_.saving.export_folder;
    if (!export_folder.empty())
      world_.on_leader([&] { prepare_export(export_folder, settings_.output.out); });
    resume_from(saver_.claim_folder());
    if (progress_.step > schedule_.total_steps) {
      setup_.sink(
          event::Warning{fmt::format("the run has taken {} steps already, and ends there. The {} "
                                     "that were asked for count from its beginning.",
                                     progress_.step, schedule_.total_steps)});
    }
    EnergyUse energy;
    if (!finished()) {
      energy = train();
    } else if (has_other_validation_ || !saver_.has_last_weights()) {
      restore_engine();
    }
    // If a finished run's weights were deleted, its last checkpoint gives them back.
    if (finished() && saver_.saves() && !saver_.has_last_weights())
      saver_.save_weights(*engine_, saver_.folder().last_weights());
    saver_.end();
    bool exported = false;
    if (!export_folder.empty()) world_.on_leader([&] { exported = export_model(export_folder); });
    const std::optional<Scores>& scores = progress_.last_epoch.validation;
    const double target = settings_.length.target_accuracy;
    return {setup_.summary(),
            saver_.folder(),
            progress_,
            finished(),
            std::ssize(progress_.skipped) + (scores ? scores->skipped_images : 0),
            clock.seconds(),
            energy,
            target == never ? std::nullopt : std::optional(target),
            saver_.saves(),
            saver_.has_last_weights(),
            exported,
            finished() && progress_.step == first_step_,
            out_of_patience() && progress_.step < schedule_.total_steps};
  }

 private:
  EnergyUse train() {
    Meter meter(setup_.backend().info().identity);
    start();
    const std::uint32_t initial = parameters_checksum();
    meter.start();
    if (const std::optional<Problem> problem = train_until_halted()) save_and_raise(*problem);
    save_checkpoint();
    if (first_step_ == 0 && finished() && !progress_.skipped_every_step() &&
        initial == parameters_checksum())
      setup_.sink(event::Warning{"the run learnt nothing: no step changed a weight. Check --lr."});
    return gather_energy(world_, meter.stop(),
                         (progress_.step - first_step_) * settings_.batch.global_size);
  }

  /// Returns the problem with the data that ended the loop, if one did.
  std::optional<Problem> train_until_halted() try {
    while (!finished()) {
      if (progress_.owes_validation) {
        score_between_epochs();
      } else if (progress_.step < open_epoch().end) {
        train_to_next_pause();
      } else {
        close_epoch();
      }
    }
    return std::nullopt;
  } catch (const Halt& halt) {
    return halt.problem;
  } catch (const Error& error) {
    // The loaders throw nothing, so a data error comes from a count that all ranks have added up.
    if (error.kind() != ErrorKind::data) throw;
    return problem_of(error);
  }

  [[noreturn]] void save_and_raise(Problem problem) {
    try {
      save_checkpoint();
      saver_.end();
    } catch (const Error& error) {
      // The run's folder may have gone with the data, which is still the error to report.
      setup_.sink(event::Warning{error.what()});
    }
    if (saver_.saved_step() > 0) {
      problem.remedy =
          Remedy("{}{}The run is saved at step {}, and resumes from there.", problem.remedy.text(),
                 problem.remedy.parts.empty() ? "" : " ", saver_.saved_step());
    }
    raise_problem(problem);
  }

  [[nodiscard]] bool finished() const {
    return !progress_.owes_validation && progress_.step == progress_.last_epoch.step &&
           (progress_.step >= schedule_.total_steps || ends_early());
  }

  [[nodiscard]] bool out_of_patience() const {
    const Index patience = settings_.length.patience;
    return patience != unset && progress_.validations_since_best >= patience;
  }

  [[nodiscard]] bool ends_early() const { return progress_.reached_target || out_of_patience(); }

  [[nodiscard]] std::vector<Pass> passes() const {
    return setup_.data.validation ? std::vector{Pass::training, Pass::inference}
                                  : std::vector{Pass::training};
  }

  void resume_from(const CheckpointNotes& notes) {
    progress_ = notes.progress;
    first_step_ = progress_.step;
    // Under --extend the validation images may have changed, and the old scores then mean nothing.
    has_other_validation_ =
        progress_.step > 0 && has_other_validation_images(notes.identity, setup_.identity);
    if (has_other_validation_) {
      progress_.best_top1.reset();
      progress_.best.reset();
      progress_.validations_since_best = 0;
      progress_.last_epoch.validation.reset();
      progress_.reached_target = false;
    }
    // If --extend has made the run longer and it had ended in mid-epoch, that epoch is reopened.
    if (progress_.step < schedule_.total_steps && !ends_early())
      progress_.closed_epochs =
          std::min(progress_.closed_epochs, progress_.step / steps_per_epoch_);
    if (has_other_validation_ && !setup_.data.validation) progress_.owes_validation = false;
    // A finished run lacks scores if its validation images have changed, or if less --patience ends
    // it after an epoch that --eval-every has passed over.
    if (progress_.step > 0 && finished() && setup_.data.validation &&
        !progress_.last_epoch.validation)
      progress_.owes_validation = true;
    setup_.backend().adopt_choices(notes.kernel_choices);
  }

  void restore_engine() {
    engine_.emplace(setup_.make_engine(passes(), &features_.stepped_part()));
    saver_.begin(*engine_);
    // The device counts only since the run last changed its precision.
    earlier_skipped_steps_ = progress_.skipped_steps - engine_->skipped_steps();
    if (!has_other_validation_) return;
    saver_.set_aside_best_weights(progress_.step);
    saver_.save_checkpoint(*engine_, progress_, /*announce=*/false);
  }

  /// Makes the passes over the data that come before the first step.
  [[nodiscard]] std::optional<HeadStart> prepare() {
    const Stopwatch clock;
    features_.fill();
    std::optional<HeadStart> head;
    if (progress_.step == 0 && settings_.model.head_init == HeadInit::fit)
      head = fit_new_head(setup_, features_);
    progress_.preparing_seconds += clock.seconds();
    return head;
  }

  void start() {
    saver_.keep_finished_weights(schedule_.total_steps);
    const std::optional<HeadStart> head = prepare();
    restore_engine();
    if (head) apply_head_start(*head, *engine_);
    damaged_ = still_damaged(setup_, progress_.skipped);
    loader_.emplace(setup_, /*training=*/true, features_);
    if (setup_.data.validation) validation_.emplace(setup_, /*training=*/false, features_);
    if (settings_.batch.accumulate > 1 && engine_->has(buffer::statistics)) {
      const Index bytes = statistics_bytes();
      statistics_ = setup_.backend().make_readback(
          {DeviceRange(engine_->runtime().locate(buffer::statistics, 0, bytes), bytes)});
    }
    if (!setup_.backend().shares_host_memory()) audit_first_step();
    hold_stop_signals();
    // Once the start is announced, a signal to any rank must lead to a checkpoint and a result.
    world_.barrier();
    setup_.sink(event::TrainingStarted{
        setup_.summary(), setup_.data.train->size(),
        setup_.data.validation ? setup_.data.validation->size() : 0, epochs_, schedule_.total_steps,
        saver_.folder().path, progress_.step, progress_.closed_epochs, head ? head->images : 0,
        features_.bytes(),
        metric_named(settings_.length.best_by) == setup_.card.objective.deciding_metric()
            ? ""
            : settings_.length.best_by});
    since_checkpoint_.lap();
  }

  // A GPU's convolutions come from the site's library and driver, which no test of ours has met. So
  // one step is checked against the reference and then undone.
  void audit_first_step() {
    const Batch& batch = loader_->load_or_throw(progress_.step * settings_.batch.accumulate);
    require_sound_training_step(*engine_, batch, progress_.step, schedule_.rate_at(progress_.step));
    waited_before_ = loader_->unguarded().waited_seconds();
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

  /// The time limit counts only after a step, so that every start gets further.
  [[nodiscard]] bool out_of_time() const {
    return progress_.step > first_step_ && setup_.control.seconds() >= settings_.length.time_limit;
  }

  /// Halts every rank if any has failed to load a batch, or wants to stop.
  void agree_to_go_on(const GuardedLoader& loader, bool stop) {
    std::array sums{loader.failed() ? 1.0 : 0.0, stop ? 1.0 : 0.0};
    world_.sum(sums);
    if (sums[0] > 0) throw Halt(loader.shared_failure(world_));
    if (sums[1] > 0) throw Halt();
  }

  /// Trains to the end of the open epoch, or to the next of --eval-at-steps.
  void train_to_next_pause() {
    pause_ = std::min(next_scoring(progress_.step + 1), open_epoch().end);
    const Index first_batch = progress_.step * settings_.batch.accumulate;
    run_steps(
        *engine_, Pass::training, {progress_.step, pause_},
        [&](Index number) -> const Batch& {
          const Batch& batch = loader_->load(number);
          if (number == first_batch)
            agree_to_go_on(*loader_,
                           out_of_time() || (progress_.step > 0 && setup_.control.wants_stop()));
          guard_accumulation(number);
          return batch;
        },
        schedule_, [this](const StepOutcome& step) { after_step(step); },
        {.go_on =
             [this] {
               keep_statistics();
               return true;
             },
         .may_overtake = [this](Index step) { return agree_to_run_ahead(step); }});
  }

  [[nodiscard]] bool wants_to_stop() const {
    return setup_.control.wants_stop() || setup_.control.seconds() >= settings_.length.time_limit;
  }

  // Only a step that is not overtaken leaves a state to save, and a batch that has failed to load
  // must not be trained on. Each of these reasons lasts, so after_step() then finds it too.
  [[nodiscard]] bool agree_to_run_ahead(Index step) {
    if (cadence_.due_at(Cadence::Unit::steps, step + 1)) return false;
    const bool objects =
        wants_to_stop() || loader_->failed() || cadence_.due_after(since_checkpoint_.seconds());
    std::array objections{objects ? 1.0 : 0.0};
    world_.sum(objections);
    return objections[0] == 0;
  }

  void keep_statistics() {
    if (!statistics_) return;
    statistics_->start();
    if (!setup_.backend().queues_readbacks()) std::ignore = statistics_->wait();
  }

  [[nodiscard]] Index statistics_bytes() {
    return engine_->runtime().memory().buffer_bytes.find(buffer::statistics)->second;
  }

  // A step's first batch is loaded in time for after_step() to halt. Under --accumulate its others
  // are not, so the ranks agree again before the last, which updates the weights. The batches
  // before it have moved only batch norm's running statistics, and those are put back.
  void guard_accumulation(Index batch) {
    const Index count = settings_.batch.accumulate;
    if (count == 1 || batch % count < count - 1) return;
    try {
      agree_to_go_on(*loader_, /*stop=*/false);
    } catch (const Halt&) {
      if (statistics_)
        engine_->runtime().upload(buffer::statistics, 0, statistics_->wait(), statistics_bytes());
      throw;
    }
  }

  // One all-reduce tells every rank the loss, and whether any rank wants to save or stop, so that
  // all do so after the same step.
  void after_step(const StepOutcome& step) {
    const double waited_so_far = loader_->unguarded().waited_seconds();
    const double waited = waited_so_far - std::exchange(waited_before_, waited_so_far);
    Stopwatch agreeing;
    std::array<double, 8> sums{step.loss * step.images,
                               step.images,
                               wants_to_stop() ? 1.0 : 0.0,
                               loader_->failed() ? 1.0 : 0.0,
                               cadence_.due_after(since_checkpoint_.seconds()) ? 1.0 : 0.0,
                               waited,
                               step.hits.top1,
                               step.hits.top5};
    world_.sum(sums);
    const auto [loss_sum, images, stop, failed, save, all_waited, top1, top5] = sums;
    const double loss = loss_sum / std::max(images, 1.0);
    if (!std::isfinite(loss)) {
      fail("training diverged: the loss is not finite ({}) at step {}.", std::abs(loss),
           step.step + 1, Remedy("Lower --lr, or raise --warmup-epochs."));
    }
    // While the next step runs, the time to agree is counted as part of that one.
    const double seconds = step.seconds + (step.overtaken ? 0 : agreeing.seconds());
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
    // The state has moved on, so a wish to save or stop has to wait for the next step.
    if (step.overtaken) return;
    checkpoint_due_ = save > 0 || cadence_.due_at(Cadence::Unit::steps, progress_.step);
    progress_.owes_validation = progress_.step == pause_ && pause_ < open_epoch().end;
    if (failed > 0) throw Halt(loader_->shared_failure(world_));
    // After the last step the run tries to finish. Validation looks for a stop between its batches.
    if (stop > 0 && progress_.step < schedule_.total_steps) throw Halt();
    // If validation comes next, the checkpoint waits for it, so that resuming need not repeat it.
    if (checkpoint_due_ && progress_.step < pause_) save_due_checkpoint();
  }

  // The weights file is written before validation, so that a bad validation image cannot cost the
  // model. `progress_` changes only after it, so that a run that halts there closes the epoch
  // again.
  void close_epoch() {
    const auto steps = static_cast<double>(progress_.step - progress_.last_epoch.step);
    event::EpochFinished epoch{
        progress_.closed_epochs + 1,
        progress_.step,
        progress_.epoch_loss_sum / steps,
        schedule_.rate_at(progress_.step - 1),
        steps * static_cast<double>(settings_.batch.global_size) / progress_.epoch_seconds,
        progress_.epoch_waited_seconds / progress_.epoch_seconds,
        std::nullopt};
    ensure_checkpoint();
    saver_.save_weights(*engine_, saver_.folder().last_weights());
    count_skipped();
    if (!ends_early()) check_skipped_images();
    epoch.skipped_steps = progress_.skipped_steps;
    if (engine_->spec().counts_hits) epoch.accuracy = progress_.epoch_accuracy_sum.over(steps);
    const bool due = !settings_.length.eval_at_steps.empty()
                         ? next_scoring(epoch.step) == epoch.step
                         : epoch.epoch % settings_.length.eval_every == 0;
    if (validation_ && (due || ends_early() || epoch.step >= schedule_.total_steps)) {
      if (scored_step_ != epoch.step) score();
      epoch.validation = scores_;
    }
    progress_.last_epoch = epoch;
    ++progress_.closed_epochs;
    progress_.epoch_loss_sum = progress_.epoch_seconds = progress_.epoch_waited_seconds = 0;
    progress_.epoch_accuracy_sum = {};
    setup_.sink(epoch);
    if ((checkpoint_due_ || cadence_.due_at(Cadence::Unit::epochs, epoch.epoch)) && !finished())
      save_due_checkpoint();
  }

  /// Validates at one of --eval-at-steps, or because a finished run was given other images.
  void score_between_epochs() {
    ensure_checkpoint();
    score();
    if (progress_.step == progress_.last_epoch.step) {
      progress_.last_epoch.validation = scores_;
    } else if (ends_early()) {
      close_epoch();
    } else if (checkpoint_due_) {
      save_due_checkpoint();
    }
  }

  void score() {
    setup_.sink(event::ScoringStarted{progress_.step});
    const Stopwatch clock;
    const auto source = [this](Index number) -> const Batch& {
      const Batch& batch = validation_->load(number);
      agree_to_go_on(*validation_, number > 0 && (setup_.control.wants_stop() || out_of_time()));
      return batch;
    };
    Assessment assessment = evaluate(setup_, *engine_, validation_->unguarded(), source).assessment;
    const Scores& scores = scores_ = assessment.scores;
    scored_step_ = progress_.step;
    // The sinks are about to write to the folder, and validation may have taken long.
    saver_.check_folder_is_held();
    progress_.owes_validation = false;
    progress_.scoring_seconds += clock.seconds();
    const double target = settings_.length.target_accuracy;
    progress_.reached_target = target != never && hits_in(scores).top1 >= target;
    keep_if_best(scores);
    if (saver_.saves()) world_.on_leader([&] { illustrate_mistakes(setup_, assessment); });
    setup_.sink(event::Scored{progress_.step, scores, progress_.step == open_epoch().end,
                              progress_.reached_target, &assessment});
  }

  void keep_if_best(const Scores& scores) {
    const std::string& criterion = settings_.length.best_by;
    const bool is_first = !progress_.best;
    if (!note_validation(progress_, scores, criterion)) return;
    saver_.save_weights(*engine_, saver_.folder().best_weights());
    if (!is_first || progress_.best.value().criterion == criterion) return;
    setup_.sink(event::Warning{
        fmt::format("the validation images leave {} undefined, so the loss picks the best weights.",
                    criterion)});
  }

  /// A run that was stopped exports only if that replaces no earlier export.
  bool export_model(const std::filesystem::path& folder) {
    if (std::error_code ignored;
        progress_.skipped_every_step() ||
        (!finished() && std::filesystem::exists(RunFolder{folder}.last_weights(), ignored)))
      return false;
    const std::filesystem::path weights =
        (engine_ ? RunFolder{folder} : saver_.folder()).last_weights();
    if (engine_) save_weights(*engine_, setup_.card, weights);
    export_weights_file(weights, *setup_.network, setup_.card, folder);
    return true;
  }

  [[nodiscard]] std::uint32_t parameters_checksum() {
    return crc32c(engine_->runtime().contents(buffer::parameters));
  }

  void count_skipped() {
    damaged_.merge(skipped_by_any(world_, loader_->skipped()));
    progress_.skipped.insert(damaged_.begin(), damaged_.end());
    progress_.skipped_steps = earlier_skipped_steps_ + engine_->skipped_steps();
  }

  void check_skipped_images() { loader_->unguarded().check_skipped_in_all(std::ssize(damaged_)); }

  void save_checkpoint(bool announce = true) {
    if (progress_.step == 0) return;
    count_skipped();
    saver_.save_checkpoint(*engine_, progress_, announce);
  }

  void save_due_checkpoint() {
    save_checkpoint();
    since_checkpoint_.lap();
    check_skipped_images();
  }

  /// A folder with weights but no checkpoint is refused, so a kill must never leave one.
  void ensure_checkpoint() {
    if (saver_.saves() && saver_.saved_step() == 0) save_checkpoint(/*announce=*/false);
  }

  RunSetup& setup_;
  const RunSettings& settings_;
  World& world_;
  Index steps_per_epoch_;
  Schedule schedule_;
  Index epochs_;
  Cadence cadence_;
  RunSaver saver_;
  FeatureCache features_;
  Progress progress_;
  /// This start resumed after that step.
  Index first_step_ = 0;
  bool has_other_validation_ = false;
  std::optional<Engine> engine_;
  std::optional<GuardedLoader> loader_;
  std::optional<GuardedLoader> validation_;
  Stopwatch since_checkpoint_;
  /// Training next pauses after this step, to validate or to close the epoch.
  Index pause_ = 0;
  /// Under --accumulate, batch norm's running statistics as they were before the current step.
  std::unique_ptr<Readback> statistics_;
  /// The training images that were skipped and have not been mended.
  std::set<Index> damaged_;
  /// These are the scores of the weights after that step.
  Scores scores_;
  Index scored_step_ = -1;
  bool checkpoint_due_ = false;
  Index earlier_skipped_steps_ = 0;
  double waited_before_ = 0;
};

}  // namespace

TrainingOutcome run_training(RunSetup& setup) { return Training(setup).run(); }

}  // namespace residua
