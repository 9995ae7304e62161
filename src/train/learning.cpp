#include "train/learning.h"

#include <cmath>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "train/limits.h"
#include "train/option_values.h"

namespace residua {
namespace {

bool is_adam(const RunConfig& config) {
  return config.optimizer == Optimizer::adam || config.optimizer == Optimizer::adamw;
}

/// --epochs or --steps, whichever ends first.
Index total_steps(const RunConfig& config, Index steps_per_epoch) {
  return std::min(config.steps.value_or(max_steps),
                  config.epochs ? *config.epochs * steps_per_epoch : max_steps);
}

Index steps_in(double epochs, Index steps_per_epoch) {
  return std::llround(epochs * static_cast<double>(steps_per_epoch));
}

Milestones milestones_of(const std::optional<std::vector<double>>& epochs, double factor,
                         Index steps_per_epoch) {
  Milestones milestones{{}, factor};
  for (const double epoch : epochs.value_or(std::vector<double>())) {
    milestones.steps.push_back(steps_in(epoch, steps_per_epoch));
  }
  return milestones;
}

void choose_kfac(RunConfig& config) {
  fill_in(config.kfac_method, KfacMethod::inverse);
  fill_in(config.kfac_scaling, KfacScaling::sc20);
  fill_in(config.kfac_damping, 0.003);
  fill_in(config.kfac_kl_clip, 0.001);
  fill_in(config.kfac_factor_decay, 0.95);
  fill_in(config.kfac_factor_interval, 10);
  fill_in(config.kfac_inverse_interval, 50);
  if ((config.kfac_damping_factor && !config.kfac_damping_epochs) ||
      (config.kfac_interval_factor && !config.kfac_interval_epochs)) {
    fail_usage(
        "--kfac-damping-factor and --kfac-interval-factor apply at --kfac-damping-epochs and "
        "--kfac-interval-epochs. Add those.");
  }
}

Kfac kfac_of(const RunConfig& config, Index steps_per_epoch) {
  double worker_share = config.kfac_placement == KfacPlacement::mem_opt ? 0 : 1;
  if (config.kfac_placement == KfacPlacement::hybrid)
    worker_share = config.kfac_worker_fraction.value_or(0.25);
  return {
      .method = config.kfac_method.value(),
      .scaling = config.kfac_scaling.value(),
      .damping = config.kfac_damping.value(),
      .damping_changes = milestones_of(config.kfac_damping_epochs,
                                       config.kfac_damping_factor.value_or(0.5), steps_per_epoch),
      .factor_decay = config.kfac_factor_decay.value(),
      .factor_interval = config.kfac_factor_interval.value(),
      .inverse_interval = config.kfac_inverse_interval.value(),
      .interval_changes = milestones_of(config.kfac_interval_epochs,
                                        config.kfac_interval_factor.value_or(10), steps_per_epoch),
      .worker_share = worker_share,
      .skipped = config.kfac_skip.value_or("")};
}

double usual_rate(const RunConfig& config, bool small, double batch) {
  if (is_adam(config)) return 1e-3;
  // Its momentum makes the steps ten times as long.
  if (config.optimizer == Optimizer::rmsprop) return 1e-4;
  // MLPerf's reference uses 10 at batch 4,096, and roughly the root of the batch below.
  if (config.optimizer == Optimizer::lars) return 10 * std::sqrt(batch / 4096);
  // He et al. 2015 use 0.1 at batch 128 on CIFAR and at batch 256 on ImageNet.
  return 0.1 * batch / (small ? 128 : 256);
}

std::vector<double> class_weights_of(const std::string& given, const ImageSet& set) {
  std::vector<double> images(set.classes.size());
  for (const std::int32_t label : set.labels) {
    if (label != no_label) ++images[label];
  }
  std::vector<double> weights = value::numbers_in(given, 0, 1e30);
  if (lowercase(trim(given)) == "balanced") {
    for (const double count : images) weights.push_back(count > 0 ? 1 / count : 0);
  }
  const double total = weights.size() == images.size()
                           ? std::inner_product(images.begin(), images.end(), weights.begin(), 0.0)
                           : 0;
  if (total == 0) {
    fail_usage(
        "--class-weights {}: expected balanced, or {} numbers in the classes' order, from {} to "
        "{}, not all zero.",
        given, images.size(), set.classes.front(), set.classes.back());
  }
  const double scale = std::accumulate(images.begin(), images.end(), 0.0) / total;
  for (double& weight : weights) weight *= scale;
  return weights;
}

}  // namespace

void choose_optimizer(RunConfig& config, bool small) {
  fill_in(config.optimizer, Optimizer::sgd);
  fill_in(config.momentum, 0.9);
  if (is_adam(config) && config.momentum == 1) {
    fail_usage("--momentum 1: Adam would never move. Give less, such as 0.9.");
  }
  if (is_adam(config) || config.optimizer == Optimizer::rmsprop) {
    fill_in(config.beta2, is_adam(config) ? 0.999 : 0.99);
    fill_in(config.epsilon, 1e-8);
  }
  if (config.optimizer == Optimizer::lars) {
    fill_in(config.trust, 0.001);
    fill_in(config.epsilon, 1e-7);
    fill_in(config.lr_in_momentum, true);
  }
  if (config.optimizer == Optimizer::lars || config.optimizer == Optimizer::adamw) {
    fill_in(config.no_decay, "norm,bias");
  }
  if (config.optimizer == Optimizer::adamw) fill_in(config.weight_decay, 0.01);
  fill_in(config.weight_decay, small ? 5e-4 : 1e-4);
  if (config.optimizer == Optimizer::kfac) choose_kfac(config);
}

void choose_schedule(RunConfig& config, bool small, Index global_batch, Index steps_per_epoch) {
  const double from_scratch =
      usual_rate(config, small, static_cast<double>(config.scale_lr.value_or(global_batch)));
  fill_in(config.lr, config.weights ? from_scratch / 10 : from_scratch);
  fill_in(config.schedule, config.optimizer == Optimizer::lars ? Decay::polynomial : Decay::cosine);
  const double epochs = static_cast<double>(total_steps(config, steps_per_epoch)) /
                        static_cast<double>(steps_per_epoch);
  fill_in(config.warmup_epochs,
          config.schedule == Decay::one_cycle ? 0.3 * epochs : std::min(epochs / 10, 5.0));
  if (config.decay_rates && (config.decay_factor || !config.decay_epochs ||
                             config.decay_epochs->size() != config.decay_rates->size())) {
    fail_usage(
        "--decay-rates takes the place of --decay-factor, with a rate for each of --decay-epochs. "
        "Give as many of both.");
  }
  if (config.schedule != Decay::exponential) return;
  fill_in(config.decay_epochs, std::vector{epochs / 3});
  if (config.decay_epochs->size() > 1) {
    fail_usage("--decay-epochs: an exponential schedule has one period. Give one number.");
  }
}

UpdateSpec update_of(const RunConfig& config, Index steps_per_epoch) {
  using Kind = op::UpdateRule::Kind;
  const Kind other = config.optimizer == Optimizer::rmsprop ? Kind::rmsprop : Kind::momentum;
  UpdateSpec spec{{.kind = is_adam(config) ? Kind::adam : other,
                   .momentum = config.momentum.value(),
                   .nesterov = config.nesterov.value_or(false),
                   .rate_in_momentum = config.lr_in_momentum.value_or(false),
                   .decoupled_decay = config.optimizer == Optimizer::adamw,
                   .square_decay = config.beta2.value_or(0),
                   .epsilon = config.epsilon.value_or(0),
                   .trust = config.trust.value_or(0),
                   .clip_norm = config.clip_norm.value_or(0),
                   .clip_value = config.clip_value.value_or(0),
                   .kl_clip = config.kfac_kl_clip.value_or(0)},
                  config.weight_decay.value(),
                  config.no_decay.value_or("")};
  if (config.tensorflow_epsilon.value_or(false)) {
    spec.rule.epsilon_before_correction = is_adam(config);
    if (!is_adam(config)) std::swap(spec.rule.epsilon, spec.rule.inner_epsilon);
  }
  spec.rule.penalty = config.l2.value_or(0);
  spec.first_square = config.first_square.value_or(0);
  spec.loss_scale = config.loss_scale.value_or(spec.loss_scale);
  spec.loss_scale_interval = config.loss_scale_interval.value_or(spec.loss_scale_interval);
  spec.measures_parameters = config.loss_with_decay.value_or(false);
  if (config.ema > 0) spec.average_decay = config.ema;
  if (config.optimizer == Optimizer::kfac) spec.kfac = kfac_of(config, steps_per_epoch);
  return spec;
}

Schedule schedule_of(const RunConfig& config, Index global_batch, Index steps_per_epoch) {
  const double scale = static_cast<double>(global_batch) /
                       static_cast<double>(config.scale_lr.value_or(global_batch));
  Schedule schedule{config.schedule.value(), scale * config.lr.value(),
                    steps_in(config.warmup_epochs.value(), steps_per_epoch),
                    total_steps(config, steps_per_epoch)};
  // PyTorch's OneCycleLR starts and ends at these.
  const double cycle_start = schedule.decay == Decay::one_cycle ? schedule.peak_rate / 25 : 0;
  schedule.first_rate = config.warmup_lr.value_or(cycle_start);
  schedule.final_rate = config.final_lr.value_or(cycle_start / 1e4);
  schedule.milestones =
      milestones_of(config.decay_epochs, config.decay_factor.value_or(0.1), steps_per_epoch);
  if (config.decay_epochs) {
    const double period = config.decay_epochs->front() * static_cast<double>(steps_per_epoch);
    // A whole number of steps may not survive being written in epochs.
    schedule.period_steps =
        std::abs(period / std::round(period) - 1) < 1e-12 ? std::round(period) : period;
  } else {
    schedule.milestones.steps = usual_milestones(schedule.total_steps);
  }
  for (const double rate : config.decay_rates.value_or(std::vector<double>()))
    schedule.later_rates.push_back(scale * rate);
  schedule.lags = config.tensorflow_schedule.value_or(false);
  schedule.staircase = config.staircase.value_or(false);
  schedule.power = config.decay_power.value_or(schedule.power);
  return schedule;
}

Targets targets_of(const RunConfig& config, const std::optional<ImageSet>& training) {
  Targets targets{config.label_smoothing.value_or(0)};
  if (config.class_weights)
    targets.class_weights = class_weights_of(*config.class_weights, training.value());
  return targets;
}

}  // namespace residua
