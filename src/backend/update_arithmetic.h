// Applies update_formulas.h to a program's tensors, for the CPU's and CUDA's kernels.
#pragma once

#include <cmath>

#include "backend/backend.h"
#include "backend/update_formulas.h"

namespace residua {

RESIDUA_HOST_AND_DEVICE inline bool overflowed(const float* overflow) {
  return overflow != nullptr && *overflow != 0;
}

RESIDUA_HOST_AND_DEVICE inline float loss_scale_in(const float* state) {
  return state == nullptr ? 1 : state[op::LossScaleField::scale];
}

/// A view of the table that op::SegmentRow describes. A segment is one variable's part of the flat
/// buffers.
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
  /// Returns the segment that holds an element, by binary search.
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

inline formula::Rule formula_for(const op::UpdateRule& rule) {
  using Kind = op::UpdateRule::Kind;
  static_assert(static_cast<int>(Kind::rmsprop) == formula::rmsprop_rule &&
                static_cast<int>(Kind::adam) == formula::adam_rule);
  return {.kind = static_cast<int>(rule.kind),
          .nesterov = rule.nesterov ? 1 : 0,
          .rate_in_momentum = rule.rate_in_momentum ? 1 : 0,
          .decoupled_decay = rule.decoupled_decay ? 1 : 0,
          .epsilon_before_correction = rule.epsilon_before_correction ? 1 : 0,
          .momentum = static_cast<float>(rule.momentum),
          .momentum_share = static_cast<float>(1 - rule.momentum),
          .log_momentum = static_cast<float>(std::log(rule.momentum)),
          .square_share = static_cast<float>(1 - rule.square_decay),
          .log_square_decay = static_cast<float>(std::log(rule.square_decay)),
          .epsilon = static_cast<float>(rule.epsilon),
          .inner_epsilon = static_cast<float>(rule.inner_epsilon),
          .trust = static_cast<float>(rule.trust),
          .penalty = static_cast<float>(rule.penalty),
          .clip_norm = static_cast<float>(rule.clip_norm),
          .clip_value = static_cast<float>(rule.clip_value),
          .kl_clip = static_cast<float>(rule.kl_clip)};
}

inline formula::ScalingRule formula_for(const op::AdjustLossScale& op) {
  return {static_cast<float>(op.growth_interval), op::AdjustLossScale::smallest,
          op::AdjustLossScale::largest};
}

static_assert(op::LossScaleField::scale == 0 && op::LossScaleField::clean_steps == 1 &&
                  op::LossScaleField::skipped_steps == 2,
              "kernels read the tensor as a formula::LossScale");

struct PlanArithmetic {
  PlanArithmetic(const op::PlanUpdate& op, const Addresses& at, Index segment_count)
      : rule(formula_for(op.rule)),
        segments{at.as<double>(op.segments), segment_count},
        learning_rate(at.as<float>(op.learning_rate)),
        loss_scale(at.as<float>(op.loss_scale)),
        overflow(at.as<float>(op.overflow)),
        gradient_squares(at.as<double>(op.gradient_squares)),
        parameter_squares(at.as<double>(op.parameter_squares)),
        gradient_dots(at.as<double>(op.gradient_dots)),
        updates(at.as<float>(op.updates)),
        plan(at.as<float>(op.plan)) {}

  /// Plans every `stride`-th segment from `first`.
  RESIDUA_HOST_AND_DEVICE void operator()(Index first, Index stride) const {
    formula::StepFacts step{*learning_rate, loss_scale_in(loss_scale),
                            updates == nullptr ? 0 : *updates + 1.0, 0, 0};
    for (Index s = 0; s < segments.count && (rule.clip_norm > 0 || rule.kl_clip > 0); ++s) {
      step.gradient_squares += sum_at(gradient_squares, s);
      if (segments.adapted(s)) step.gradient_dot += sum_at(gradient_dots, s);
    }
    for (Index s = first; s < segments.count; s += stride) {
      const formula::SegmentPlan planned = formula::plan_segment(
          rule, step,
          {segments.adapted(s), segments.weight_decay(s), sum_at(parameter_squares, s),
           sum_at(gradient_squares, s), sum_at(gradient_dots, s)});
      at(op::PlanRow::gradient_factor, s) = static_cast<float>(planned.gradient_factor);
      at(op::PlanRow::rate, s) = static_cast<float>(planned.rate);
      at(op::PlanRow::square_factor, s) = static_cast<float>(planned.square_factor);
    }
  }

  /// One thread must call this once, after all segments are planned.
  RESIDUA_HOST_AND_DEVICE void count_update() const {
    if (updates != nullptr && !overflowed(overflow)) ++*updates;
  }

  formula::Rule rule;
  Segments segments;
  const float *learning_rate, *loss_scale, *overflow;
  const double *gradient_squares, *parameter_squares, *gradient_dots;
  float *updates, *plan;

 private:
  [[nodiscard]] RESIDUA_HOST_AND_DEVICE float& at(Index row, Index segment) const {
    return plan[row * segments.count + segment];
  }

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE static double sum_at(const double* sums, Index segment) {
    return sums == nullptr ? 0 : sums[segment];
  }
};

struct ApplyArithmetic {
  ApplyArithmetic(const op::ApplyUpdate& op, const Addresses& at, Index segment_count)
      : rule(formula_for(op.rule)),
        segments{at.as<double>(op.segments), segment_count},
        gradients(at.as<float>(op.gradients)),
        preconditioned(at.as<float>(op.preconditioned)),
        plan(at.as<float>(op.plan)),
        learning_rate(at.as<float>(op.learning_rate)),
        overflow(at.as<float>(op.overflow)),
        parameters(at.as<float>(op.parameters)),
        velocity(at.as<float>(op.velocity)),
        squares(at.as<float>(op.squares)) {}

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE const float* gradients_of(Index s) const {
    return preconditioned != nullptr && segments.adapted(s) ? preconditioned : gradients;
  }

  [[nodiscard]] RESIDUA_HOST_AND_DEVICE formula::SegmentUpdate of_segment(Index s) const {
    return formula::segment_update(rule, *learning_rate,
                                   static_cast<float>(segments.weight_decay(s)),
                                   plan[op::PlanRow::gradient_factor * segments.count + s],
                                   plan[op::PlanRow::rate * segments.count + s],
                                   plan[op::PlanRow::square_factor * segments.count + s]);
  }

  formula::Rule rule;
  Segments segments;
  const float *gradients, *preconditioned, *plan, *learning_rate, *overflow;
  float *parameters, *velocity, *squares;
};

}  // namespace residua
