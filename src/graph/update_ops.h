#pragma once

#include <string_view>

#include "graph/operands.h"
#include "graph/window.h"

// The operations of graph/ops.h that turn gradients into new weights. Where one takes `overflow`
// or `loss_scale`, that is optional, and an overflow leaves all lasting state as it was.
namespace residua::op {

/// `overflow` becomes 1 if any gradient is infinite or NaN, else 0.
struct FindOverflow {
  static constexpr std::string_view name = "find_overflow";
  TensorId gradients, overflow;
  [[nodiscard]] Operands operands() const { return {{gradients}, {overflow}}; }
};

/// The rows of an f64 table that cuts a flat buffer into its variables, a column each.
struct SegmentRow {
  /// In elements; a multiple of `alignment`. Each segment begins where the one before ends.
  static constexpr Index end = 0;
  static constexpr Index weight_decay = 1;
  /// 1 where LARS's trust ratio or K-FAC's preconditioner applies, else 0.
  static constexpr Index adapted = 2;
  static constexpr Index count = 3;
  static constexpr Index alignment = 16;
};

/// Per segment, the f64 sum of a * b.
struct SegmentProducts {
  static constexpr std::string_view name = "segment_products";
  TensorId a, b, segments, sums;
  [[nodiscard]] Operands operands() const { return {{a, b, segments}, {sums}}; }
};

/// Every optimizer, as a choice of parts. A clip or trust of 0 is off.
struct UpdateRule {
  enum class Kind {
    /// The gradient goes through a momentum buffer.
    momentum,
    /// It is divided by its running root mean square first.
    rmsprop,
    /// Its running mean is divided by that, both corrected for starting at zero.
    adam,
  };

  Kind kind = Kind::momentum;
  double momentum = 0;
  bool nesterov = false;
  /// The rate multiplies what enters the momentum buffer, and not what leaves it.
  bool rate_in_momentum = false;
  /// Weight decay shrinks the weights directly, and stays out of the gradient.
  bool decoupled_decay = false;
  double square_decay = 0;
  double epsilon = 0;
  /// LARS: an adapted segment's rate is times trust * |w| / (|g| + decay * |w| + epsilon).
  double trust = 0;
  /// Of all gradients together, and of each element after that.
  double clip_norm = 0;
  double clip_value = 0;
  /// K-FAC: the most that rate^2 * <preconditioned, gradients> may be.
  double kl_clip = 0;
  /// Under the root, as in TensorFlow's RMSprop.
  double inner_epsilon = 0;
  /// As in TensorFlow, Adam adds epsilon before it corrects the root for starting at zero.
  bool epsilon_before_correction = false;
  /// LARS: so much of an adapted segment's weight decay counts as part of g in the trust ratio.
  double penalty = 0;
};

/// The rows of the table that PlanUpdate writes, with a column for each segment.
struct PlanRow {
  static constexpr Index gradient_factor = 0, rate = 1, square_factor = 2, count = 3;
};

/// Works out all of an update that is the same throughout a segment. The sums come from
/// SegmentProducts, and are there if the rule needs them; `agreements` are of the gradients with
/// the preconditioned ones, or for a penalty with the parameters. Adam counts its steps in
/// `updates`.
struct PlanUpdate {
  static constexpr std::string_view name = "plan_update";
  UpdateRule rule;
  TensorId segments, learning_rate, loss_scale, overflow;
  TensorId gradient_squares, parameter_squares, agreements, updates, plan;
  [[nodiscard]] Operands operands() const {
    return {{segments, learning_rate, loss_scale, overflow, gradient_squares, parameter_squares,
             agreements, updates},
            {plan, updates}};
  }
};

/// One pass over the flat buffers. Adapted segments take their gradient from `preconditioned`, if
/// that is there. `squares` is absent for Kind::momentum.
struct ApplyUpdate {
  static constexpr std::string_view name = "apply_update";
  UpdateRule rule;
  TensorId gradients, preconditioned, segments, plan, learning_rate, overflow;
  TensorId parameters, velocity, squares;
  [[nodiscard]] Operands operands() const {
    return {{gradients, preconditioned, segments, plan, learning_rate, overflow, parameters,
             velocity, squares},
            {parameters, velocity, squares}};
  }
};

/// average += share * (x - average), with `share` a tensor of one element.
struct Blend {
  static constexpr std::string_view name = "blend";
  TensorId x, share, overflow, average;
  [[nodiscard]] Operands operands() const { return {{x, share, overflow, average}, {average}}; }
};

/// Halves the scale after an overflow, and doubles it after `growth_interval` steps without one. An
/// interval of 0 keeps the scale, and only counts the overflows.
struct AdjustLossScale {
  static constexpr std::string_view name = "adjust_loss_scale";
  static constexpr float smallest = 0x1p-14F, largest = 0x1p24F;
  TensorId overflow, loss_scale;
  Index growth_interval = 0;
  [[nodiscard]] Operands operands() const { return {{overflow, loss_scale}, {loss_scale}}; }
};

/// gram = scale * P'P / loss_scale^2. P has a row for each place of `window` on the activations
/// `x`, which holds the values under it in a filter's order and then, with `ones`, a 1.
struct Gram {
  static constexpr std::string_view name = "gram";
  Window window;
  bool ones = false;
  double scale = 1;
  TensorId x, loss_scale, gram;
  [[nodiscard]] Operands operands() const { return {{x, loss_scale}, {gram}}; }
};

/// y = (a b + addend) * factors, the last element by element, between tables of the master type.
/// `addend` and `factors` are optional.
struct MatrixProduct {
  static constexpr std::string_view name = "matrix_product";
  bool transpose_a = false, transpose_b = false;
  TensorId a, b, addend, factors, y;
  [[nodiscard]] Operands operands() const { return {{a, b, addend, factors}, {y}}; }
};

}  // namespace residua::op
