#include "config/specs.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "config/value_types.h"

namespace residua {
namespace {

Index steps_in(double epochs, Index epoch_steps) {
  return std::llround(epochs * static_cast<double>(epoch_steps));
}

Milestones milestones_of(const std::vector<double>& epochs, double factor, Index epoch_steps) {
  Milestones milestones{{}, factor};
  for (const double epoch : epochs) milestones.steps.push_back(steps_in(epoch, epoch_steps));
  return milestones;
}

Kfac kfac_of(const KfacSettings& kfac, Index epoch_steps) {
  double worker_share = kfac.placement == KfacPlacement::mem_opt ? 0 : 1;
  if (kfac.placement == KfacPlacement::hybrid) worker_share = kfac.worker_fraction;
  return {
      .method = kfac.method,
      .scaling = kfac.scaling,
      .damping = kfac.damping,
      .damping_changes = milestones_of(kfac.damping_epochs, kfac.damping_factor, epoch_steps),
      .factor_decay = kfac.factor_decay,
      .factor_interval = kfac.factor_interval,
      .inverse_interval = kfac.inverse_interval,
      .interval_changes = milestones_of(kfac.interval_epochs, kfac.interval_factor, epoch_steps),
      .worker_share = worker_share,
      .skipped = kfac.skip};
}

}  // namespace

Index steps_per_epoch(const RunSettings& settings, Index training_images) {
  return if_set(settings.length.steps_per_epoch)
      .value_or(training_images / settings.batch.global_size);
}

Index total_steps(const LengthSettings& length, Index epoch_steps) {
  return std::min(if_set(length.steps).value_or(max_steps),
                  length.epochs == unset ? max_steps : length.epochs * epoch_steps);
}

double rate_scale(const RunSettings& settings) {
  const Index batch = settings.batch.global_size;
  return static_cast<double>(batch) /
         static_cast<double>(if_set(settings.schedule.scale_lr).value_or(batch));
}

Schedule schedule_of(const RunSettings& settings, Index epoch_steps) {
  const ScheduleSettings& rate = settings.schedule;
  const double scale = rate_scale(settings);
  Schedule schedule{.decay = rate.decay,
                    .peak_rate = scale * rate.lr,
                    .warmup_steps = steps_in(rate.warmup_epochs, epoch_steps),
                    .total_steps = total_steps(settings.length, epoch_steps),
                    .first_rate = rate.warmup_lr,
                    .final_rate = rate.final_lr,
                    .milestones = milestones_of(rate.decay_epochs, rate.decay_factor, epoch_steps),
                    .staircase = rate.staircase,
                    .power = rate.decay_power,
                    .lags = rate.as_tensorflow};
  if (rate.decay_epochs.empty()) {
    schedule.milestones.steps = usual_milestones(schedule.total_steps);
  } else {
    const double period = rate.decay_epochs.front() * static_cast<double>(epoch_steps);
    // A whole number of steps may not survive being written in epochs.
    schedule.period_steps =
        std::abs(period / std::round(period) - 1) < 1e-12 ? std::round(period) : period;
  }
  for (const double later : rate.decay_rates) schedule.later_rates.push_back(scale * later);
  return schedule;
}

UpdateSpec update_of(const RunSettings& settings, Index epoch_steps) {
  using Kind = op::UpdateRule::Kind;
  const OptimizerSettings& o = settings.optimizer;
  UpdateSpec spec{.rule = {.momentum = o.momentum,
                           .nesterov = o.nesterov,
                           .rate_in_momentum = o.lr_in_momentum,
                           .decoupled_decay = o.kind == OptimizerKind::adamw,
                           .clip_norm = o.clip_norm,
                           .clip_value = o.clip_value},
                  .weight_decay = o.weight_decay,
                  .undecayed = o.no_decay,
                  .first_square = o.first_square,
                  .loss_scale = o.loss_scale,
                  .loss_scale_interval = o.loss_scale_interval,
                  .measures_parameters = settings.loss.includes_decay};
  op::UpdateRule& rule = spec.rule;
  if (o.is_adam() || o.kind == OptimizerKind::rmsprop) {
    rule.kind = o.is_adam() ? Kind::adam : Kind::rmsprop;
    rule.square_decay = o.beta2;
    rule.epsilon_before_correction = o.is_adam() && o.tensorflow_epsilon;
    (!o.is_adam() && o.tensorflow_epsilon ? rule.inner_epsilon : rule.epsilon) = o.epsilon;
  } else if (o.kind == OptimizerKind::lars) {
    rule.trust = o.trust;
    rule.epsilon = o.epsilon;
    rule.penalty = o.l2;
  } else if (o.kind == OptimizerKind::kfac) {
    rule.kl_clip = settings.kfac.kl_clip;
    spec.kfac = kfac_of(settings.kfac, epoch_steps);
  }
  if (o.ema > 0) spec.average_decay = o.ema;
  return spec;
}

std::vector<double> class_weights_of(const std::string& given, const ImageSet& set) {
  std::vector<double> images(set.classes.size());
  for (const std::int32_t label : set.labels) {
    if (label != no_label) ++images[label];
  }
  std::vector<double> weights = value::numbers_in(given);
  if (std::ranges::any_of(weights, [](double x) { return x < 0 || x > 1e30; })) weights.clear();
  if (lowercase(trim(given)) == "balanced") {
    for (const double count : images) weights.push_back(count > 0 ? 1 / count : 0);
  }
  const double total = weights.size() == images.size()
                           ? std::inner_product(images.begin(), images.end(), weights.begin(), 0.0)
                           : 0;
  if (total == 0) {
    fail_usage(
        for_option("class-weights", given),
        "expected balanced, or {} numbers in the classes' order, from {} to {}, not all zero.",
        images.size(), set.classes.front(), set.classes.back());
  }
  const double scale = std::accumulate(images.begin(), images.end(), 0.0) / total;
  for (double& weight : weights) weight *= scale;
  return weights;
}

}  // namespace residua
