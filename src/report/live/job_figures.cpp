#include "report/live/job_figures.h"

namespace residua {

void JobFigures::begin(const char* command, const RunSummary& run, Index steps, Index steps_done) {
  const std::scoped_lock lock(mutex_);
  job_ = {{"command", command}, {"model", run.model}, {"precision", name_of(run.precision)},
          {"ranks", run.ranks}, {"steps", steps},     {"global_batch_size", run.global_batch_size},
          {"step", steps_done}};
  for (const char* key : {"epoch", "loss", "train_top1", "val_top1", "images_per_second"})
    job_[key] = nullptr;
  times_ = nullptr;
  recent_ = {};
}

void JobFigures::count(const event::StepFinished& step, bool with_accuracy) {
  const std::scoped_lock lock(mutex_);
  ++recent_.steps;
  recent_.loss += step.loss;
  if (with_accuracy) recent_.top1 = recent_.top1.value_or(0) + step.accuracy.top1;
  recent_.times.add(step.own_times);
  recent_.last = step;
  since_step_.lap();
}

void JobFigures::note_scores(const Scores& scores) {
  const std::scoped_lock lock(mutex_);
  job_["val_top1"] = scores.top1;
}

void JobFigures::report(Json& bulletin, bool leader) {
  const std::scoped_lock lock(mutex_);
  if (job_.is_null()) return;
  if (const double steps = recent_.steps; steps > 0) {
    step_seconds_ = recent_.times.total() / steps;
    job_.update(
        Json{{"step", recent_.last.step},
             {"epoch", recent_.last.epoch > 0 ? Json(recent_.last.epoch) : Json()},
             {"loss", recent_.loss / steps},
             {"train_top1", recent_.top1 ? Json(*recent_.top1 / steps) : Json()},
             {"images_per_second", job_["global_batch_size"].get<double>() / step_seconds_}});
    times_ = {{"compute_seconds", recent_.times.compute / steps},
              {"input_wait_seconds", recent_.times.input / steps},
              {"communication_seconds", recent_.times.communication / steps}};
    recent_ = {};
  } else if (!times_.is_null() && since_step_.seconds() > 3 * step_seconds_) {
    // It is validating, saving or stuck.
    job_["images_per_second"] = 0;
  }
  bulletin["times"] = times_;
  if (leader) bulletin["job"] = job_;
}

}  // namespace residua
