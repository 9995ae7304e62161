#pragma once

#include <array>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/update_ops.h"
#include "graph/window.h"

// The operations that a back end must provide. A comment says which operands are optional;
// backend/reference/ gives the exact arithmetic. `dx` is the loss's gradient with respect to `x`.
namespace residua::op {

/// y = pixels * scale + shift, from bytes.
struct NormalizePixels {
  static constexpr std::string_view name = "normalize_pixels";
  TensorId pixels, y;
  std::array<float, 3> scale{}, shift{};
  [[nodiscard]] Operands operands() const { return {{pixels}, {y}}; }
};

enum class ConvDirection { forward, data_gradient, weight_gradient };

/// Cross-correlation, or one of its gradients: the direction says which of `x`, `w` and `y` is
/// written, and in the backward directions `y` and the written one are gradients. `w` is of the
/// master type and is rounded to the activations' type as it is read. A linear layer is a
/// convolution whose window covers its input.
struct Convolution {
  static constexpr std::string_view name = "convolution";
  ConvDirection direction = ConvDirection::forward;
  Window window;
  Index groups = 1;
  TensorId x, w, y;
  [[nodiscard]] Operands operands() const {
    if (direction == ConvDirection::forward) return {{x, w}, {y}};
    if (direction == ConvDirection::data_gradient) return {{y, w}, {x}};
    return {{x, y}, {w}};
  }
};

struct AddBias {
  static constexpr std::string_view name = "add_bias";
  TensorId x, bias, y;
  [[nodiscard]] Operands operands() const { return {{x, bias}, {y}, {x}}; }
};

struct BiasGradient {
  static constexpr std::string_view name = "bias_gradient";
  TensorId dy, dbias;
  [[nodiscard]] Operands operands() const { return {{dy}, {dbias}}; }
};

/// Per channel, the sum of x and the sum of its squares, as two rows of f64. Being plain sums,
/// they can be added across ranks.
struct ChannelMoments {
  static constexpr std::string_view name = "channel_moments";
  TensorId x, sums;
  [[nodiscard]] Operands operands() const { return {{x}, {sums}}; }
};

/// The rows of the table that NormCoefficients writes.
struct NormRow {
  static constexpr Index scale = 0, shift = 1, mean = 2, inverse_deviation = 3, count = 4;
};

/// Turns batch norm into a scale and a shift. With `sums`, over `count` values a channel, it uses
/// the batch's statistics and updates the running ones; without, it uses the running ones.
struct NormCoefficients {
  static constexpr std::string_view name = "norm_coefficients";
  TensorId sums, gamma, beta, running_mean, running_variance, norm;
  Index count = 0;
  double epsilon = 0, momentum = 0;
  [[nodiscard]] Operands operands() const {
    Operands used{{sums, gamma, beta, running_mean, running_variance}, {norm}};
    if (sums) used.writes = {norm, running_mean, running_variance};
    return used;
  }
};

/// y = relu(norm(x) + residual_norm(residual)), each part optional but `x`. The optional `mask`
/// records where the sum was positive. NaN passes through the ReLU.
struct Activate {
  static constexpr std::string_view name = "activate";
  TensorId x, norm, residual, residual_norm, y, mask;
  bool relu = false;
  [[nodiscard]] Operands operands() const {
    return {{x, norm, residual, residual_norm}, {y, mask}, {x, residual}};
  }
};

/// The first pass back through Activate: g = (dy + other_dy) where `mask` is set, else 0. It
/// stores g in `gated`, or writes per channel the f64 `sums` of g and of g * (x - mean), or both.
/// All but `dy` is optional; `sums` needs `x` and `norm`.
struct GateGradient {
  static constexpr std::string_view name = "gate_gradient";
  TensorId dy, other_dy, mask, x, norm, gated, sums;
  [[nodiscard]] Operands operands() const {
    return {{dy, other_dy, mask, x, norm}, {gated, sums}, {dy, other_dy}};
  }
};

/// The rows of the table that NormGradientCoefficients writes:
/// dx = of_gradient * g + of_centered * (x - mean) + constant.
struct SlopeRow {
  static constexpr Index of_gradient = 0, of_centered = 1, constant = 2, mean = 3, count = 4;
};

struct NormGradientCoefficients {
  static constexpr std::string_view name = "norm_gradient_coefficients";
  TensorId sums, norm, slopes, dgamma, dbeta;
  Index count = 0;
  [[nodiscard]] Operands operands() const { return {{sums, norm}, {slopes, dgamma, dbeta}}; }
};

/// The second pass back through batch norm, with g = dy where the optional `mask` is set.
struct NormDataGradient {
  static constexpr std::string_view name = "norm_data_gradient";
  TensorId dy, mask, x, slopes, dx;
  [[nodiscard]] Operands operands() const { return {{dy, mask, x, slopes}, {dx}, {dy, x}}; }
};

/// The optional `winners` holds, as a byte, the first tap (row by row) that has the maximum.
/// NaN beats every number.
struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  Window window;
  TensorId x, y, winners;
  [[nodiscard]] Operands operands() const { return {{x}, {y, winners}}; }
};

struct MaxPoolGradient {
  static constexpr std::string_view name = "max_pool_gradient";
  Window window;
  TensorId dy, winners, dx;
  [[nodiscard]] Operands operands() const { return {{dy, winners}, {dx}}; }
};

struct GlobalAveragePool {
  static constexpr std::string_view name = "global_average_pool";
  TensorId x, y;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

struct GlobalAveragePoolGradient {
  static constexpr std::string_view name = "global_average_pool_gradient";
  TensorId dy, dx;
  [[nodiscard]] Operands operands() const { return {{dy}, {dx}}; }
};

/// Every `stride`-th pixel, its channels starting at (y's channels - x's) / 2 among zeros.
struct Subsample {
  static constexpr std::string_view name = "subsample";
  Index stride = 1;
  TensorId x, y;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

struct SubsampleGradient {
  static constexpr std::string_view name = "subsample_gradient";
  Index stride = 1;
  TensorId dy, dx;
  [[nodiscard]] Operands operands() const { return {{dy}, {dx}}; }
};

/// The elements of the tensor that holds the state of dynamic loss scaling.
struct LossScaleField {
  static constexpr Index scale = 0, clean_steps = 1, skipped_steps = 2, count = 3;
};

/// Each sample's loss against soft `targets`, and the gradient of the losses' sum under
/// `sample_weights`, times the optional `loss_scale`.
struct SoftmaxCrossEntropy {
  static constexpr std::string_view name = "softmax_cross_entropy";
  TensorId logits, targets, sample_weights, loss_scale, losses, dlogits;
  [[nodiscard]] Operands operands() const {
    return {{logits, targets, sample_weights, loss_scale}, {losses, dlogits}};
  }
};

/// y = x, between the master type and 16 bits.
struct Convert {
  static constexpr std::string_view name = "convert";
  TensorId x, y;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

/// Adds `gradients` to `total`. With `release`, the sum goes to `gradients` instead, and `total`
/// becomes zero.
struct Accumulate {
  static constexpr std::string_view name = "accumulate";
  TensorId gradients, total;
  bool release = false;
  [[nodiscard]] Operands operands() const {
    return {{gradients, total}, {total, release ? gradients : TensorId{}}};
  }
};

/// Begins to make y the sum or the mean of x over the ranks. They may be one tensor. Neither may be
/// touched before the next AwaitAllReduces, which must follow at once if they are transient.
struct StartAllReduce {
  static constexpr std::string_view name = "start_all_reduce";
  TensorId x, y;
  bool mean = false;
  /// Only ranks that are equal modulo this take part in each other's.
  Index rank_stride = 1;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

/// Waits for all that were begun. `result` is one of their outputs.
struct AwaitAllReduces {
  static constexpr std::string_view name = "await_all_reduces";
  TensorId result;
  [[nodiscard]] Operands operands() const { return {{result}, {TensorId{}}}; }
};

template <class T>
concept Collective = std::is_same_v<T, StartAllReduce> || std::is_same_v<T, AwaitAllReduces>;

}  // namespace residua::op

namespace residua {

using Op = std::variant<op::NormalizePixels, op::Convolution, op::AddBias, op::BiasGradient,
                        op::ChannelMoments, op::NormCoefficients, op::Activate, op::GateGradient,
                        op::NormGradientCoefficients, op::NormDataGradient, op::MaxPool,
                        op::MaxPoolGradient, op::GlobalAveragePool, op::GlobalAveragePoolGradient,
                        op::Subsample, op::SubsampleGradient, op::SoftmaxCrossEntropy, op::Convert,
                        op::Accumulate, op::StartAllReduce, op::AwaitAllReduces, op::FindOverflow,
                        op::SegmentProducts, op::PlanUpdate, op::ApplyUpdate, op::Blend,
                        op::AdjustLossScale, op::Gram, op::MatrixProduct>;

}  // namespace residua
