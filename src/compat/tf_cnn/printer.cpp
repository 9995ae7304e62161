#include "compat/tf_cnn/printer.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace residua::compat::tf_cnn {
namespace {

// This avoids a full sort, since a long run asks for the median every few steps.
double median_of(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle
                                : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

}  // namespace

Speed speed_of(const std::vector<double>& step_seconds, double batch, double ewma) {
  const auto steps = static_cast<double>(step_seconds.size());
  double seconds = 0;
  double weight = 0;
  std::vector<double> speeds;
  speeds.reserve(step_seconds.size());
  for (const double step : step_seconds) {
    seconds = seconds * (1 - ewma) + step;
    weight = weight * (1 - ewma) + 1;
    speeds.push_back(batch / step);
  }
  const double mean = std::accumulate(speeds.begin(), speeds.end(), 0.0) / steps;
  const double median = median_of(speeds);
  double squares = 0;
  for (double& speed : speeds) {
    squares += (speed - mean) * (speed - mean);
    speed = std::abs(speed - median);
  }
  // The factor scales the median absolute deviation to a normal distribution's standard deviation.
  return {batch * weight / seconds, std::sqrt(squares) / steps, 1.4826 * median_of(speeds)};
}

void Printer::say(const std::string& line) const {
  if (plan_.every_rank_prints || native_.world().leads()) native_.log().out("{}", line);
}

void Printer::print_heading() const {
  for (const std::string& line : plan_.heading) say(line);
  if (plan_.mode != Mode::evaluation) say("Generating training model");
  if (plan_.mode == Mode::evaluation || plan_.mode == Mode::training_and_evaluation)
    say("Generating evaluation model");
  if (plan_.mode != Mode::evaluation) say("Initializing graph");
}

void Printer::begin(Index steps) {
  say("Running warm up");
  warmup_left_ = std::min(plan_.warmup_steps, steps - 1);
  if (warmup_left_ <= 0) end_warmup();
}

void Printer::end_warmup() {
  say("Done warm up");
  say(fmt::format("Step\tImg/sec\t{}{}", plan_.loss_name,
                  plan_.shows_accuracy ? "\ttop_1_accuracy\ttop_5_accuracy" : ""));
  loop_.lap();
}

void Printer::after_step(double seconds, double loss, Hits accuracy) {
  if (warmup_left_ > 0) {
    if (--warmup_left_ == 0) end_warmup();
    return;
  }
  step_seconds_.push_back(seconds);
  loop_seconds_ = loop_.seconds();
  const Index step = std::ssize(step_seconds_);
  if (step > 1 && step % plan_.display_every != 0) return;
  const Speed speed = speed_of(step_seconds_, static_cast<double>(plan_.process_batch), plan_.ewma);
  say(fmt::format(
      "{}\timages/sec: {:.1f} +/- {:.1f} (jitter = {:.1f})\t{:.3f}{}", step, speed.mean,
      speed.uncertainty, speed.jitter, loss,
      plan_.shows_accuracy ? fmt::format("\t{:.3f}\t{:.3f}", accuracy.top1, accuracy.top5) : ""));
}

void Printer::print_rate(double images_per_second) const {
  const std::string rule(64, '-');
  say(rule);
  say(fmt::format("total images/sec: {:.2f}", images_per_second));
  say(rule);
}

void Printer::print_total() const {
  if (step_seconds_.empty()) return;
  print_rate(static_cast<double>(plan_.workers * plan_.process_batch * std::ssize(step_seconds_)) /
             loop_seconds_);
}

void Printer::print_loaded(const std::string& file) const {
  say(fmt::format("Successfully loaded model from {}.", file));
}

void Printer::begin_scoring() {
  scoring_.lap();
  window_.lap();
}

void Printer::print_scores(Index step, const Scores& scores) {
  const Hits accuracy = hits_in(scores);
  say(fmt::format("Accuracy @ 1 = {:.4f} Accuracy @ 5 = {:.4f} [{} examples]", accuracy.top1,
                  accuracy.top5, scores.images));
  if (!plan_.eval_dir || !native_.world().leads()) return;
  if (!scores_) scores_ = std::make_unique<EventFile>(*plan_.eval_dir, step);
  scores_->add_scalar(step, "eval/Accuracy@1", accuracy.top1);
  scores_->add_scalar(step, "eval/Accuracy@5", accuracy.top5);
  scores_->flush();
}

void Printer::print_scoring_total() const {
  print_rate(static_cast<double>(scored_batches_ * plan_.process_batch) / scoring_.seconds());
}

void Printer::operator()(const event::TrainingStarted& started) {
  last_step_ = started.steps;
  if (plan_.summary_steps > 0 && !started.out.empty())
    summaries_ = std::make_unique<EventFile>(started.out, started.steps_done + 1);
  begin(started.steps - started.steps_done);
}

void Printer::operator()(const event::StepFinished& step) {
  const bool own = plan_.every_rank_prints;
  after_step(step.seconds, own ? step.own_loss : step.loss,
             own ? step.own_accuracy : step.accuracy);
  if (!summaries_ || step.step % plan_.summary_steps != 0) return;
  summaries_->add_scalar(step.step, "learning_rate", step.learning_rate);
  summaries_->add_scalar(step.step, plan_.loss_name, step.loss);
}

void Printer::operator()(const event::ScoringStarted& scoring) {
  if (scoring.step == last_step_) say("Done with training");
  say(fmt::format("Running {}evaluation at global_step {}",
                  scoring.step == last_step_ ? "final " : "", scoring.step));
  begin_scoring();
}

void Printer::operator()(const event::BatchScored& batch) {
  scored_batches_ = batch.batch;
  if (batch.batch % plan_.display_every != 0) return;
  say(fmt::format("{}\t{:.1f} examples/sec", batch.batch,
                  static_cast<double>(plan_.display_every * plan_.process_batch) / window_.lap()));
}

void Printer::operator()(const event::Scored& scored) {
  print_scores(scored.step, scored.scores);
  if (scored.step == last_step_) return;
  if (!scored.reached_target) {
    say("Resuming training");
    return;
  }
  say(fmt::format("Stopping, as eval accuracy at least {} was reached",
                  native_.settings().length.target_accuracy));
  say("Done with training");
}

}  // namespace residua::compat::tf_cnn
