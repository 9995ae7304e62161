#include "train/loop.h"

#include "base/stopwatch.h"

namespace residua {

void run_steps(Engine& engine, Pass pass, Range steps, const BatchSource& source,
               const Schedule& schedule, const std::function<void(const StepOutcome&)>& on_step) {
  const Batch* fed = nullptr;
  double loading_seconds = 0;
  const auto feed = [&](Index step) {
    const Stopwatch loading;
    if (step < steps.end) {
      const Batch& batch = source(step);
      if (&batch != fed) engine.feed(batch);
      fed = &batch;
    }
    loading_seconds = loading.seconds();
  };

  feed(steps.begin);
  for (Index step = steps.begin; step < steps.end; ++step) {
    const Stopwatch clock;
    StepOutcome outcome{step, *fed, 0, 0, {}, loading_seconds};
    if (pass == Pass::training) {
      outcome.learning_rate = schedule.rate_at(step);
      engine.set_learning_rate(outcome.learning_rate);
    }
    engine.start(pass);
    feed(step + 1);
    if (pass == Pass::training) {
      outcome.loss = engine.loss(outcome.batch);
    } else {
      outcome.logits = engine.logits();
    }
    // The next batch's loading is charged to the next step, unless a device was busy meanwhile.
    if (!engine.runtime().backend().synchronous()) loading_seconds = 0;
    outcome.seconds += clock.seconds() - loading_seconds;
    on_step(outcome);
  }
}

}  // namespace residua
