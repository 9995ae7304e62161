#pragma once

#include <cmath>

#include "backend/backend.h"
#include "base/host_and_device.h"

// The update's arithmetic, one segment or element at a time.
namespace residua {

RESIDUA_HOST_AND_DEVICE inline bool overflowed(const float* overflow) {
  return overflow != nullptr && *overflow != 0;
}

RESIDUA_HOST_AND_DEVICE inline float loss_scale_in(const float* state) {
  return state == nullptr ? 1 : state[op::LossScaleField::scale];
}

/// The table that op::SegmentRow describes.
struct Segments {
  const double* table;
  Index count;

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE Index end(Index segment) const {
    return static_cast<Index>(table[op::SegmentRow::end * count + segment]);
  }
  [[nodiscard]] RESIDUA_HOST_AND_DEVICE Index begin(Index segment) const {
    return segment == 0 ? 0 : end(segment - 1);
  }
  [[nodiscard]] RESIDUA_HOST_AND_DEVICE double weight_decay(Index segment) const {
    return table[op::SegmentRow::weight_decay * count + segment];
  }
  [[nodiscard]] RESIDUA_HOST_AND_DEVICE bool adapted(Index segment) const {
    return table[op::SegmentRow::adapted * count + segment] != 0;
  }
  [[nodiscard]] RESIDUA_HOST_AND_DEVICE Index holding(Index element) const {
    Index low = 0;
    for (Index high = count - 1; low < high;) {
      const Index middle = (low + high) / 2;
      if (end(middle) > element) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }
};

struct PlanArithmetic {
  PlanArithmetic(const op::PlanUpdate& op, const Addresses& at, Index segment_count)
      : rule(op.rule),
        segments{at.as<double>(op.segments), segment_count},
        learning_rate(at.as<float>(op.learning_rate)),
        loss_scale(at.as<float>(op.loss_scale)),
        overflow(at.as<float>(op.overflow)),
        gradient_squares(at.as<double>(op.gradient_squares)),
        parameter_squares(at.as<double>(op.parameter_squares)),
        agreements(at.as<double>(op.agreements)),
        updates(at.as<float>(op.updates)),
        plan(at.as<float>(op.plan)) {}

  /// Plans every `stride`-th segment from `first`.
  RESIDUA_HOST_AND_DEVICE void operator()(Index first, Index stride) const {
    const double factor = gradient_factor();
    const double kl_factor = rule.kl_clip > 0 ? within_kl_clip(factor) : 1;
    double rate = *learning_rate;
    double square_factor = 1;
    if (updates != nullptr) {
      rate /= 1 - std::pow(rule.momentum, *updates + 1.0);
      const double filled = 1 - std::pow(rule.square_decay, *updates + 1.0);
      if (rule.epsilon_before_correction) {
        rate *= std::sqrt(filled);
      } else {
        square_factor /= filled;
      }
    }
    for (Index s = first; s < segments.count; s += stride) {
      const bool adapted = segments.adapted(s);
      at(op::PlanRow::gradient_factor, s) = static_cast<float>(factor * (adapted ? kl_factor : 1));
      at(op::PlanRow::rate, s) =
          static_cast<float>(adapted && rule.trust > 0 ? rate * trust_ratio(s, factor) : rate);
      at(op::PlanRow::square_factor, s) = static_cast<float>(square_factor);
    }
  }

  /// Once, after all segments are planned.
  RESIDUA_HOST_AND_DEVICE void count_update() const {
    if (updates != nullptr && !overflowed(overflow)) ++*updates;
  }

  op::UpdateRule rule;
  Segments segments;
  const float *learning_rate, *loss_scale, *overflow;
  const double *gradient_squares, *parameter_squares, *agreements;
  float *updates, *plan;

 private:
  [[nodiscard]] RESIDUA_HOST_AND_DEVICE float& at(Index row, Index segment) const {
    return plan[row * segments.count + segment];
  }

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE double gradient_factor() const {
    const double unscale = 1.0 / loss_scale_in(loss_scale);
    if (rule.clip_norm == 0) return unscale;
    double total = 0;
    for (Index s = 0; s < segments.count; ++s) total += gradient_squares[s];
    const double norm = unscale * std::sqrt(total);
    return norm > rule.clip_norm ? unscale * rule.clip_norm / norm : unscale;
  }

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE double within_kl_clip(double factor) const {
    double total = 0;
    for (Index s = 0; s < segments.count; ++s) total += segments.adapted(s) ? agreements[s] : 0;
    const double step = *learning_rate * factor;
    const double divergence = step * step * std::fabs(total);
    return divergence > rule.kl_clip ? std::sqrt(rule.kl_clip / divergence) : 1;
  }

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE double trust_ratio(Index s, double factor) const {
    const double weights = std::sqrt(parameter_squares[s]);
    double gradients = factor * std::sqrt(gradient_squares[s]);
    if (rule.penalty > 0) {
      const double added =
          rule.penalty * (2 * factor * agreements[s] + rule.penalty * parameter_squares[s]);
      gradients = std::sqrt(std::fabs(gradients * gradients + added));
    }
    if (weights == 0 || gradients == 0) return 1;
    return rule.trust * weights /
           (gradients + (segments.weight_decay(s) - rule.penalty) * weights + rule.epsilon);
  }
};

/// One segment's update, in a form that has no branches left for an element to take:
///   g = clamp(gradient_factor * gradient) + decay * w
///   s += square_share * (g * g - s)
///   v = momentum * v + inflow * g
///   w = shrink * w - (of_velocity * v + of_gradient * g)
/// RMSprop divides g, and Adam the last bracket, by sqrt(square_factor * s + inner_epsilon) +
/// epsilon.
struct SegmentUpdate {
  const float* gradients;
  float gradient_factor, limit, decay, square_share, square_factor, inner_epsilon, epsilon;
  float momentum, inflow, shrink, of_velocity, of_gradient;
};

struct ApplyArithmetic {
  ApplyArithmetic(const op::ApplyUpdate& op, const Addresses& at, Index segment_count)
      : rule(op.rule),
        segments{at.as<double>(op.segments), segment_count},
        gradients(at.as<float>(op.gradients)),
        preconditioned(at.as<float>(op.preconditioned)),
        plan(at.as<float>(op.plan)),
        learning_rate(at.as<float>(op.learning_rate)),
        overflow(at.as<float>(op.overflow)),
        parameters(at.as<float>(op.parameters)),
        velocity(at.as<float>(op.velocity)),
        squares(at.as<float>(op.squares)) {}

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE SegmentUpdate of_segment(Index s) const {
    const auto decay = static_cast<float>(segments.weight_decay(s));
    const auto momentum = static_cast<float>(rule.momentum);
    const float rate = plan[op::PlanRow::rate * segments.count + s];
    float inflow = rule.rate_in_momentum ? rate : 1;
    if (rule.kind == op::UpdateRule::Kind::adam) inflow = static_cast<float>(1 - rule.momentum);
    const float outflow = rule.rate_in_momentum ? 1 : rate;
    return {
        .gradients = preconditioned != nullptr && segments.adapted(s) ? preconditioned : gradients,
        .gradient_factor = plan[op::PlanRow::gradient_factor * segments.count + s],
        .limit = rule.clip_value > 0 ? static_cast<float>(rule.clip_value) : INFINITY,
        .decay = rule.decoupled_decay ? 0 : decay,
        .square_share = static_cast<float>(1 - rule.square_decay),
        .square_factor = plan[op::PlanRow::square_factor * segments.count + s],
        .inner_epsilon = static_cast<float>(rule.inner_epsilon),
        .epsilon = static_cast<float>(rule.epsilon),
        .momentum = momentum,
        .inflow = inflow,
        .shrink = rule.decoupled_decay ? 1 - *learning_rate * decay : 1,
        .of_velocity = rule.nesterov ? outflow * momentum : outflow,
        .of_gradient = rule.nesterov ? rate : 0};
  }

  op::UpdateRule rule;
  Segments segments;
  const float *gradients, *preconditioned, *plan, *learning_rate, *overflow;
  float *parameters, *velocity, *squares;
};

RESIDUA_HOST_AND_DEVICE inline void adjust_loss_scale(bool overflow, Index growth_interval,
                                                      float* state) {
  using op::LossScaleField;
  float& scale = state[LossScaleField::scale];
  float& clean_steps = state[LossScaleField::clean_steps];
  if (overflow) {
    if (growth_interval > 0 && scale > op::AdjustLossScale::smallest) scale /= 2;
    clean_steps = 0;
    ++state[LossScaleField::skipped_steps];
  } else if (growth_interval > 0 && ++clean_steps >= static_cast<float>(growth_interval)) {
    if (scale < op::AdjustLossScale::largest) scale *= 2;
    clean_steps = 0;
  }
}

}  // namespace residua
