// The operations that a back end must provide. Each comment says which operands are optional;
// shape_rules.cpp gives their shapes and backend/reference/ the exact arithmetic. `dx` is the
// loss's gradient with respect to `x`.
//
// Batch norm is bound by memory, so it is cut into few passes over the activations, with tiny
// per-channel operations between them:
//   forward:  ChannelMoments, NormCoefficients, Activate
//   backward: GateGradient, NormGradientCoefficients, NormDataGradient
#pragma once

#include <array>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/loss.h"
#include "graph/mask_formula.h"
#include "graph/nonlinearity.h"
#include "graph/update_ops.h"
#include "graph/window.h"

namespace residua::op {

/// Converts pixels to activations: y = pixels * scale + shift, with a scale and shift per channel.
/// The pixels are u8 of up to three channels, or f32 of up to `max_channels`.
struct NormalizePixels {
  static constexpr std::string_view name = "normalize_pixels";
  TensorId pixels, y;
  std::vector<float> scale = {}, shift = {};
  [[nodiscard]] Operands operands() const { return {{pixels}, {y}}; }
};

enum class ConvDirection { forward, data_gradient, weight_gradient };

/// Computes a cross-correlation or one of its gradients. The direction says which of `x`, `w` and
/// `y` is written; in the backward directions, `y` and the written one are gradients. `w` is of the
/// master type and is rounded to the activations' type as it is read, unless Backend::adapted() has
/// given it that type already. A linear layer is a convolution whose window covers its input.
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

/// Writes each channel's sum of x and sum of x^2, as two rows of f64. Plain sums, unlike a mean and
/// a variance, can be added across ranks.
struct ChannelMoments {
  static constexpr std::string_view name = "channel_moments";
  TensorId x, sums;
  [[nodiscard]] Operands operands() const { return {{x}, {sums}}; }
};

/// The rows of the table that NormCoefficients writes.
struct NormRow {
  static constexpr Index scale = 0, shift = 1, mean = 2, inverse_deviation = 3, count = 4;
};

/// Turns batch norm into the scale and shift of the table `norm`. Given `sums`, taken over `count`
/// values per channel, it uses the batch's statistics and updates the running ones. Without `sums`
/// it uses the running statistics.
struct NormCoefficients {
  static constexpr std::string_view name = "norm_coefficients";
  TensorId sums, gamma, beta, running_mean, running_variance, norm;
  Index count = 0;
  double epsilon = 0, momentum = 0;
  /// This gets the rows of scale and shift again, in fp16. Only Backend::adapted() sets it.
  TensorId narrow_norm = {};
  [[nodiscard]] Operands operands() const {
    Operands used{{sums, gamma, beta, running_mean, running_variance}, {norm, narrow_norm}};
    if (sums) used.writes.insert(used.writes.end(), {running_mean, running_variance});
    return used;
  }
};

/// Computes y = function(affine(x) + residual_norm(residual)), where each part but `x` is optional.
/// The norms are tables of NormRow. affine(x) is either norm(x), or x * scale + bias with a value
/// per channel. For a ReLU, the optional `mask` records where the sum was positive. NaN passes
/// through every function. With fewer parts it also serves as a plain addition, scaling or copy.
struct Activate {
  static constexpr std::string_view name = "activate";
  TensorId x, norm = {}, residual = {}, residual_norm = {}, y, mask = {};
  Nonlinearity function = Nonlinearity::none;
  TensorId scale = {}, bias = {};
  [[nodiscard]] Operands operands() const {
    return {{x, norm, residual, residual_norm, scale, bias}, {y, mask}, {x, residual}};
  }
};

/// Makes the first backward pass through Activate. It gates the gradient by the function's slope:
///   g = (dy + other_dy) * slope.
/// The slope is a ReLU's `mask`, or that of another `function` at affine(x), or else 1. It stores g
/// in `gated`, or writes each channel's f64 `sums` of g and of g * (x - mean), or both. Only `dy`
/// is required; `sums` needs `x` and `norm`, and `function` needs `x` and `gated`.
struct GateGradient {
  static constexpr std::string_view name = "gate_gradient";
  TensorId dy, other_dy = {}, mask = {}, x = {}, norm = {}, gated = {}, sums = {};
  Nonlinearity function = Nonlinearity::none;
  TensorId scale = {}, bias = {};
  [[nodiscard]] Operands operands() const {
    return {{dy, other_dy, mask, x, norm, scale, bias}, {gated, sums}, {dy, other_dy}};
  }
};

/// The rows of the table that NormGradientCoefficients writes:
/// dx = of_gradient * g + of_centered * (x - mean) + constant.
struct DxRow {
  static constexpr Index of_gradient = 0, of_centered = 1, constant = 2, mean = 3, count = 4;
};

/// Turns GateGradient's `sums`, taken over `count` values per channel, into the gradients of gamma
/// and beta and a table of DxRow.
struct NormGradientCoefficients {
  static constexpr std::string_view name = "norm_gradient_coefficients";
  TensorId sums, norm, dx_coeffs, dgamma, dbeta;
  Index count = 0;
  [[nodiscard]] Operands operands() const { return {{sums, norm}, {dx_coeffs, dgamma, dbeta}}; }
};

/// Makes the second backward pass through batch norm, by the formula of DxRow. There g is `dy`,
/// gated by `mask` if that is given.
struct NormDataGradient {
  static constexpr std::string_view name = "norm_data_gradient";
  TensorId dy, mask, x, dx_coeffs, dx;
  [[nodiscard]] Operands operands() const { return {{dy, mask, x, dx_coeffs}, {dx}, {dy, x}}; }
};

/// Gives each pixel's channels a mean of 0 and a variance of 1. The optional `inverse_deviation`
/// gets one value of the master type for each pixel.
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  TensorId x, y, inverse_deviation;
  double epsilon = 0;
  [[nodiscard]] Operands operands() const { return {{x}, {y, inverse_deviation}, {x}}; }
};

/// Computes dx = inverse_deviation * (dy - mean(dy) - y * mean(dy * y)), with means over channels.
struct LayerNormGradient {
  static constexpr std::string_view name = "layer_norm_gradient";
  TensorId dy, y, inverse_deviation, dx;
  [[nodiscard]] Operands operands() const { return {{dy, y, inverse_deviation}, {dx}, {dy}}; }
};

/// Computes y = scale * x * factor + addend, where `factor` and `addend` are optional. An input
/// with one pixel per image is broadcast over y's pixels.
struct MultiplyAdd {
  static constexpr std::string_view name = "multiply_add";
  TensorId x, factor = {}, addend = {}, y;
  double scale = 1;
  [[nodiscard]] Operands operands() const {
    return {{x, factor, addend}, {y}, {x, factor, addend}};
  }
};

/// Writes `scale` times the sum of x * factor over each image's pixels. `factor` is optional.
struct ImageSum {
  static constexpr std::string_view name = "image_sum";
  TensorId x, factor = {}, y;
  double scale = 1;
  [[nodiscard]] Operands operands() const { return {{x, factor}, {y}}; }
};

/// Writes the sum of x * factor over all pixels of the batch, as a vector of the master type.
/// `factor` is optional.
struct ChannelSum {
  static constexpr std::string_view name = "channel_sum";
  TensorId x, factor = {}, y;
  [[nodiscard]] Operands operands() const { return {{x, factor}, {y}}; }
};

/// Multiplies x by the random mask of mask_formula.h. `keys` holds the bytes of a formula::ImageKey
/// for each image. The same operation passes the gradient back.
struct Dropout {
  static constexpr std::string_view name = "dropout";
  TensorId x, keys, y;
  formula::MaskRule rule{};
  [[nodiscard]] Operands operands() const { return {{x, keys}, {y}, {x}}; }
};

/// Joins the channels of `parts`. The memory plan may have put a part in its place in y already.
struct Concatenate {
  static constexpr std::string_view name = "concatenate";
  std::vector<TensorId> parts;
  TensorId y;
  [[nodiscard]] Operands operands() const { return {parts, {y}}; }
};

/// Copies as many of x's channels as y has, from `first_channel` on.
struct Slice {
  static constexpr std::string_view name = "slice";
  TensorId x, y;
  Index first_channel = 0;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

/// The optional `argmax` holds, as a byte, the first tap (counted row by row) that has the maximum.
/// NaN beats every number.
struct MaxPool {
  static constexpr std::string_view name = "max_pool";
  Window window;
  TensorId x, y, argmax;
  [[nodiscard]] Operands operands() const { return {{x}, {y, argmax}}; }
};

struct MaxPoolGradient {
  static constexpr std::string_view name = "max_pool_gradient";
  Window window;
  TensorId dy, argmax, dx;
  [[nodiscard]] Operands operands() const { return {{dy, argmax}, {dx}}; }
};

/// Averages over the taps that lie inside x.
struct AveragePool {
  static constexpr std::string_view name = "average_pool";
  Window window;
  TensorId x, y;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

struct AveragePoolGradient {
  static constexpr std::string_view name = "average_pool_gradient";
  Window window;
  TensorId dy, dx;
  [[nodiscard]] Operands operands() const { return {{dy}, {dx}}; }
};

/// Copies every `stride`-th pixel, and pads its channels with zeros. x's channels start at
///   (y's channels - x's channels) / 2.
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

/// Writes each sample's loss against soft `targets`. `dlogits` is the gradient of the losses' sum,
/// weighted by `sample_weights` and multiplied by the optional `loss_scale`.
struct SoftmaxCrossEntropy {
  static constexpr std::string_view name = "softmax_cross_entropy";
  TensorId logits, targets, sample_weights, loss_scale, losses, dlogits;
  [[nodiscard]] Operands operands() const {
    return {{logits, targets, sample_weights, loss_scale}, {losses, dlogits}};
  }
};

/// Works as SoftmaxCrossEntropy does, but a sample's loss is the sum of its outputs' own losses,
/// each multiplied by its entry in `target_weights`. A missing target has the weight 0.
struct ElementLoss {
  static constexpr std::string_view name = "element_loss";
  /// This is any but the softmax's.
  Loss loss = Loss::squared_error;
  TensorId logits, targets, target_weights, sample_weights, loss_scale, losses, dlogits;
  [[nodiscard]] Operands operands() const {
    return {{logits, targets, target_weights, sample_weights, loss_scale}, {losses, dlogits}};
  }
};

/// Copies x to y, converting from the master type to a 16-bit one or back.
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

/// Starts an all-reduce that makes y the sum or the mean of x over the ranks. x and y may be the
/// same tensor. Neither may be touched before the next AwaitAllReduces. If they are transient it
/// must follow at once, or the memory plan would reuse their bytes while the transfer runs.
struct StartAllReduce {
  static constexpr std::string_view name = "start_all_reduce";
  TensorId x, y;
  bool mean = false;
  /// Each group of ranks that are equal modulo this stride reduces separately.
  Index rank_stride = 1;
  [[nodiscard]] Operands operands() const { return {{x}, {y}}; }
};

/// Waits for every all-reduce that has been started. `result` is one of their outputs.
struct AwaitAllReduces {
  static constexpr std::string_view name = "await_all_reduces";
  TensorId result;
  [[nodiscard]] Operands operands() const { return {{result}, {TensorId{}}}; }
};

template <class T>
concept Collective = std::is_same_v<T, StartAllReduce> || std::is_same_v<T, AwaitAllReduces>;

/// These operations compute each pixel from the same pixel of their inputs, and at most add it to a
/// sum. So several of them can run in turn on a block of pixels.
template <class T>
concept Pointwise =
    std::is_same_v<T, ChannelMoments> || std::is_same_v<T, Activate> ||
    std::is_same_v<T, GateGradient> || std::is_same_v<T, NormDataGradient> ||
    std::is_same_v<T, LayerNorm> || std::is_same_v<T, LayerNormGradient> ||
    std::is_same_v<T, MultiplyAdd> || std::is_same_v<T, ChannelSum> || std::is_same_v<T, Dropout> ||
    std::is_same_v<T, Concatenate> || std::is_same_v<T, Slice>;

}  // namespace residua::op

namespace residua {

using Op =
    std::variant<op::NormalizePixels, op::Convolution, op::ChannelMoments, op::NormCoefficients,
                 op::Activate, op::GateGradient, op::NormGradientCoefficients, op::NormDataGradient,
                 op::LayerNorm, op::LayerNormGradient, op::MultiplyAdd, op::ImageSum,
                 op::ChannelSum, op::Dropout, op::Concatenate, op::Slice, op::MaxPool,
                 op::MaxPoolGradient, op::AveragePool, op::AveragePoolGradient, op::Subsample,
                 op::SubsampleGradient, op::SoftmaxCrossEntropy, op::ElementLoss, op::Convert,
                 op::Accumulate, op::StartAllReduce, op::AwaitAllReduces, op::FindOverflow,
                 op::SegmentProducts, op::PlanUpdate, op::ApplyUpdate, op::Blend,
                 op::AdjustLossScale, op::Gram, op::MatrixProduct>;

}  // namespace residua
