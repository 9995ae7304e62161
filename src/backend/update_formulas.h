// The optimizers' formulas, written in the subset that C++, CUDA and OpenCL C have in common.
#ifdef __OPENCL_VERSION__
// Many OpenCL devices have no double, and no formula here needs it.
typedef float Real;
#define RESIDUA_FORMULA static inline
#else
#pragma once

#include <cmath>

#include "base/host_and_device.h"

#define RESIDUA_FORMULA RESIDUA_HOST_AND_DEVICE inline

namespace residua::formula {

using Real = double;
using std::expm1;
using std::fabs;
using std::sqrt;
#endif

enum RuleKind { momentum_rule, rmsprop_rule, adam_rule };

/// Holds op::UpdateRule in types that any kernel can take. A decay near 1 loses too much precision
/// in a float, so the rule has its share (1 - decay) and its logarithm instead.
struct Rule {
  int kind, nesterov, rate_in_momentum, decoupled_decay, epsilon_before_correction;
  float momentum, momentum_share, log_momentum, square_share, log_square_decay;
  float epsilon, inner_epsilon, trust, penalty, clip_norm, clip_value, kl_clip;
};

/// The inputs that all segments' plans share. `gradient_dot` is the dot product of the raw and the
/// preconditioned gradients over the adapted segments. `updates` includes this update, and is 0
/// unless the rule corrects for bias as Adam does.
struct StepFacts {
  Real learning_rate, loss_scale, updates, gradient_squares, gradient_dot;
};

/// Here `gradient_dot` is the dot product of the segment's gradients and its parameters.
struct SegmentFacts {
  bool adapted;
  Real weight_decay, parameter_squares, gradient_squares, gradient_dot;
};

/// A column of the table that op::PlanRow describes.
struct SegmentPlan {
  Real gradient_factor, rate, square_factor;
};

/// Returns LARS's factor on a segment's learning rate. `factor` unscales and clips the gradients.
RESIDUA_FORMULA Real trust_ratio(struct Rule rule, struct SegmentFacts segment, Real factor) {
  const Real weights = sqrt(segment.parameter_squares);
  const Real of_penalty =
      rule.penalty * (2 * factor * segment.gradient_dot + rule.penalty * segment.parameter_squares);
  const Real gradients = sqrt(fabs(factor * factor * segment.gradient_squares + of_penalty));
  if (weights == 0 || gradients == 0) return 1;
  return rule.trust * weights /
         (gradients + (segment.weight_decay - rule.penalty) * weights + rule.epsilon);
}

/// Folds loss scaling, clipping by norm, Adam's bias correction, LARS's trust ratio and K-FAC's KL
/// clipping into three factors.
RESIDUA_FORMULA struct SegmentPlan plan_segment(struct Rule rule, struct StepFacts step,
                                                struct SegmentFacts segment) {
  struct SegmentPlan plan = {1 / step.loss_scale, step.learning_rate, 1};
  const Real norm = plan.gradient_factor * sqrt(step.gradient_squares);
  if (rule.clip_norm > 0 && norm > rule.clip_norm) plan.gradient_factor *= rule.clip_norm / norm;
  if (step.updates > 0) {
    plan.rate /= -expm1(step.updates * rule.log_momentum);
    const Real filled = -expm1(step.updates * rule.log_square_decay);
    if (rule.epsilon_before_correction != 0) {
      plan.rate *= sqrt(filled);
    } else {
      plan.square_factor /= filled;
    }
  }
  if (!segment.adapted) return plan;
  if (rule.trust > 0) plan.rate *= trust_ratio(rule, segment, plan.gradient_factor);
  const Real stride = step.learning_rate * plan.gradient_factor;
  const Real divergence = stride * stride * fabs(step.gradient_dot);
  if (rule.kl_clip > 0 && divergence > rule.kl_clip)
    plan.gradient_factor *= sqrt(rule.kl_clip / divergence);
  return plan;
}

/// The coefficients of one segment's update. The rule's options are folded into them, so that
/// update_element() need not test those for each element.
struct SegmentUpdate {
  float gradient_factor, limit, decay, square_share, square_factor, inner_epsilon, epsilon;
  float momentum, inflow, shrink, of_velocity, of_gradient;
};

RESIDUA_FORMULA struct SegmentUpdate segment_update(struct Rule rule, float learning_rate,
                                                    float weight_decay, float gradient_factor,
                                                    float rate, float square_factor) {
  const float outflow = rule.rate_in_momentum != 0 ? 1 : rate;
  struct SegmentUpdate u;
  u.gradient_factor = gradient_factor;
  u.limit = rule.clip_value > 0 ? rule.clip_value : INFINITY;
  u.decay = rule.decoupled_decay != 0 ? 0 : weight_decay;
  u.square_share = rule.square_share;
  u.square_factor = square_factor;
  u.inner_epsilon = rule.inner_epsilon;
  u.epsilon = rule.epsilon;
  u.momentum = rule.momentum;
  u.inflow = rule.rate_in_momentum != 0 ? rate : 1;
  if (rule.kind == adam_rule) u.inflow = rule.momentum_share;
  u.shrink = rule.decoupled_decay != 0 ? 1 - learning_rate * weight_decay : 1;
  u.of_velocity = rule.nesterov != 0 ? outflow * rule.momentum : outflow;
  u.of_gradient = rule.nesterov != 0 ? rate : 0;
  return u;
}

/// Updates one weight and its state. A momentum_rule does not touch `square`.
RESIDUA_FORMULA void update_element(int kind, struct SegmentUpdate u, float gradient, float* weight,
                                    float* velocity, float* square) {
  float g = u.gradient_factor * gradient;
  // fmin and fmax would turn NaN into a number.
  if (fabs(g) > u.limit) g = g < 0 ? -u.limit : u.limit;
  g += u.decay * *weight;
  float root = 1;
  if (kind != momentum_rule) {
    *square += u.square_share * (g * g - *square);
    root = sqrt(u.square_factor * *square + u.inner_epsilon) + u.epsilon;
  }
  if (kind == rmsprop_rule) g /= root;
  *velocity = u.momentum * *velocity + u.inflow * g;
  float change = u.of_velocity * *velocity + u.of_gradient * g;
  if (kind == adam_rule) change /= root;
  *weight = u.shrink * *weight - change;
}

/// The members are in the order of op::LossScaleField.
struct LossScale {
  float scale, clean_steps, skipped_steps;
};

/// The parameters of op::AdjustLossScale. A `growth_interval` of 0 keeps the scale fixed.
struct ScalingRule {
  float growth_interval, smallest, largest;
};

RESIDUA_FORMULA struct LossScale adjusted(struct LossScale state, struct ScalingRule rule,
                                          bool overflow) {
  const bool dynamic = rule.growth_interval > 0;
  if (overflow) {
    if (dynamic && state.scale > rule.smallest) state.scale /= 2;
    state.clean_steps = 0;
    state.skipped_steps += 1;
  } else if (dynamic) {
    state.clean_steps += 1;
    if (state.clean_steps < rule.growth_interval) return state;
    if (state.scale < rule.largest) state.scale *= 2;
    state.clean_steps = 0;
  }
  return state;
}

#ifndef __OPENCL_VERSION__
}  // namespace residua::formula
#endif
