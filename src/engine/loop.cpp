#include "engine/loop.h"

#include <numeric>

#include "base/stopwatch.h"
#include "comm/timeline.h"

namespace residua {
namespace {

class Loop {
 public:
  Loop(Engine& engine, Pass pass, Range steps, const BatchSource& source)
      : engine_(engine),
        backend_(engine.runtime().backend()),
        world_(backend_.world()),
        pass_(pass),
        per_step_(pass == Pass::training ? engine.spec().parallel.batches_per_update : 1),
        end_(steps.end * per_step_),
        source_(source) {
    const ActivityScope stepping(world_, activity());
    feed(steps.begin * per_step_);
  }

  StepOutcome run(Index step, const Schedule& schedule) {
    const ActivityScope stepping(world_, activity());
    StepOutcome outcome{step};
    if (pass_ == Pass::training) {
      const Stopwatch clock;
      outcome.learning_rate = schedule.rate_at(step);
      engine_.prepare_step(step, outcome.learning_rate);
      outcome.seconds = clock.seconds();
    }
    const double waited_before = world_.waited_seconds();
    for (Index part = 0; part < per_step_; ++part) {
      if (part > 0) engine_.draw_dropout_keys(step, part);
      const Index next_batch = step * per_step_ + part + 1;
      run_batch(part + 1 < per_step_ ? Pass::accumulation : pass_, next_batch, outcome);
    }
    outcome.loss = outcome.loss / std::max(outcome.images, 1.0) + outcome.decay_loss;
    outcome.communication_seconds = world_.waited_seconds() - waited_before;
    if (pass_ == Pass::training)
      outcome.communication_seconds += backend_.seconds_waited_for_ranks();
    return outcome;
  }

 private:
  /// Only in training do ranks depend on each other's pace.
  [[nodiscard]] Activity activity() const {
    return pass_ == Pass::training ? Activity::stepping : Activity::unbounded;
  }

  void feed(Index number) {
    const Stopwatch clock;
    if (number < end_) {
      const Batch& batch = source_(number);
      if (fed_ == nullptr || (&batch != fed_ && !batch.same_pixels)) {
        engine_.feed(batch);
      } else if (&batch != fed_) {
        engine_.feed_labels(batch);
      }
      fed_ = &batch;
    }
    loading_seconds_ = clock.seconds();
    record_span(Track::input, "input", loading_seconds_);
  }

  /// Runs the batch that has been fed already, and meanwhile feeds `next_batch`.
  void run_batch(Pass pass, Index next_batch, StepOutcome& outcome) {
    const Stopwatch clock;
    const Batch& batch = *fed_;
    outcome.batch = &batch;
    outcome.seconds += loading_seconds_;
    if (pass == Pass::training) {
      engine_.optimizer().start_step(engine_, outcome.step);
    } else {
      engine_.start(pass);
    }
    engine_.request_results(pass);
    const bool synchronous = backend_.synchronous();
    if (synchronous) record_span(Track::steps, "compute", clock.seconds());
    feed(next_batch);
    if (pass == Pass::inference || pass == Pass::calibration) {
      outcome.logits = engine_.await_results(pass).logits;
    } else {
      // A GPU's wait for the others happens inside its step.
      const ActivityScope waiting(world_, synchronous ? Activity::stepping : Activity::waiting);
      const double images = std::accumulate(batch.weights.begin(), batch.weights.end(), 0.0);
      const StepResults results = engine_.await_results(pass);
      outcome.loss += images * results.loss(batch);
      outcome.images += images;
      if (engine_.spec().counts_hits) outcome.hits.count(results.logits, batch);
      outcome.decay_loss = results.decay_loss;
    }
    if (!synchronous) record_span(Track::steps, "compute", clock.seconds());
    // The next batch's loading is charged to the next step, unless a device was busy meanwhile.
    if (!synchronous) loading_seconds_ = 0;
    outcome.seconds += clock.seconds() - loading_seconds_;
  }

  Engine& engine_;
  Backend& backend_;
  World& world_;
  Pass pass_;
  Index per_step_;
  Index end_;
  const BatchSource& source_;
  const Batch* fed_ = nullptr;
  double loading_seconds_ = 0;
};

}  // namespace

void run_steps(Engine& engine, Pass pass, Range steps, const BatchSource& source,
               const Schedule& schedule, const std::function<void(const StepOutcome&)>& on_step,
               const std::function<bool()>& go_on) {
  Loop loop(engine, pass, steps, source);
  for (Index step = steps.begin; step < steps.end && (!go_on || go_on()); ++step) {
    on_step(loop.run(step, schedule));
  }
}

}  // namespace residua
