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

std::vector<double> images_of_each_class(const ImageSet& set) {
  std::vector<double> images(set.classes.size());
  for (const std::int32_t label : set.labels) {
    if (label != no_label) ++images[label];
  }
  return images;
}

/// Returns one over each class's images, or each label's negatives over its positives.
std::vector<double> balancing_weights(const ImageSet& set) {
  std::vector<double> weights;
  if (set.task == Task::classify) {
    for (const double count : images_of_each_class(set))
      weights.push_back(count > 0 ? 1 / count : 0);
  }
  for (Index label = 0; label < set.targets_per_image(); ++label) {
    double positives = 0;
    double negatives = 0;
    for (Index image = 0; image < set.size(); ++image) {
      positives += set.targets_of(image)[label] == 1 ? 1 : 0;
      negatives += set.targets_of(image)[label] == 0 ? 1 : 0;
    }
    weights.push_back(positives > 0 && negatives > 0 ? negatives / positives : 1);
  }
  return weights;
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
  const bool balanced = lowercase(trim(given)) == "balanced" && set.task != Task::regression;
  std::vector<double> weights = balanced ? balancing_weights(set) : value::numbers_in(given);
  const bool usable = weights.size() == set.classes.size() &&
                      std::ranges::all_of(weights, [](double x) { return x >= 0 && x <= 1e30; });
  // Only a class's weight depends on how many images it has.
  const std::vector<double> images = set.task == Task::classify
                                         ? images_of_each_class(set)
                                         : std::vector<double>(set.classes.size(), 1);
  const double total =
      usable ? std::inner_product(images.begin(), images.end(), weights.begin(), 0.0) : 0;
  if (total == 0) {
    fail_usage(for_option("class-weights", given),
               "expected {}{} numbers in the classes' order, from {} to {}, not all zero.",
               set.task == Task::regression ? "" : "balanced, or ", images.size(),
               set.classes.front(), set.classes.back());
  }
  // A label's weight is relative to its negatives, so it has no free scale.
  if (set.task == Task::multilabel) return weights;
  const double scale = std::accumulate(images.begin(), images.end(), 0.0) / total;
  for (double& weight : weights) weight *= scale;
  return weights;
}

}  // namespace residua
