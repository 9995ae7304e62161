#pragma once

#include <cstdint>

#include "graph/ops.h"

namespace residua {
struct ApplyArithmetic;
}

// Our vector kernels, each for one thread's share of an operation. They pick the instruction set
// at run time. A `void*` holds activations of `type`; a null pointer is an absent operand.
namespace residua::cpu {

[[nodiscard]] const char* vector_instruction_set();

/// One thread's two running sums per channel, which a kernel adds to, and room to gather them in
/// fp32.
struct PartialSums {
  double* totals = nullptr;
  float* recent = nullptr;
};

// normalization.cpp; a range is of pixels.
struct MomentsArgs {
  DType type;
  Index channels;
  const void* x;
  /// Subtracted before summing, so that a large mean does not swamp the variance.
  const float* pivot;
};
void channel_moments(const MomentsArgs& args, Range rows, PartialSums sums);

/// Turns moments around a pivot, of so many pixels, into those around zero.
inline void remove_pivot(double* sums, const float* pivot, Index channels, Index pixels) {
  const auto count = static_cast<double>(pixels);
  for (Index c = 0; c < channels; ++c) {
    sums[channels + c] += pivot[c] * (2 * sums[c] + count * pivot[c]);
    sums[c] += count * pivot[c];
  }
}

struct ActivateArgs {
  DType type;
  Index channels;
  const void* x;
  const float* norm;
  const void* residual;
  const float* residual_norm;
  bool relu;
  void* y;
  std::uint8_t* mask;
  /// Elements after each pixel of y that are left alone.
  Index gap = 0;
};
void activate(const ActivateArgs& args, Range rows);

struct GateArgs {
  DType type;
  Index channels;
  const void* dy;
  const void* other_dy;
  const std::uint8_t* mask;
  const void* x;
  const float* norm;
  void* gated;
};
void gate_gradient(const GateArgs& args, Range rows, PartialSums sums);

struct NormGradientArgs {
  DType type;
  Index channels;
  const void* dy;
  const std::uint8_t* mask;
  const void* x;
  const float* dx_coeffs;
  void* dx;
  /// As ActivateArgs::gap.
  Index gap = 0;
};
void norm_data_gradient(const NormGradientArgs& args, Range rows);

// pooling.cpp; a range is of image lines of the written tensor, or of images.
struct PoolArgs {
  DType type;
  Window window;
  Shape large, small;
  const void* source;
  void* result;
  std::uint8_t* argmax;
};
void max_pool(const PoolArgs& args, Range lines);
void max_pool_gradient(const PoolArgs& args, Range lines);
void global_average_pool(const PoolArgs& args, Range images);
void global_average_pool_gradient(const PoolArgs& args, Range images);

// elementwise.cpp
/// Elements [range) of `from` into the same positions of `to`. One of the two types is f32.
void convert(DType from_type, const void* from, DType to_type, void* to, Range range);

struct BiasArgs {
  DType type;
  Index channels;
  const void* x;
  const float* bias;
  void* y;
};
void add_bias(const BiasArgs& args, Range rows);
void column_sums(DType type, const void* x, Shape shape, float* sums, Range channels);

// learning.cpp
struct LossArgs {
  DType type;
  Index classes;
  const void* logits;
  const float* targets;
  const float* sample_weights;
  const float* loss_scale;
  float* losses;
  void* dlogits;
};
void softmax_cross_entropy(const LossArgs& args, Range samples);

// update.cpp
[[nodiscard]] bool all_finite(const float* values, Range range);
void blend(const float* x, float share, float* average, Range range);
// The ends of these two ranges are multiples of op::SegmentRow::alignment.
[[nodiscard]] double dot_product(const float* a, const float* b, Range range);
void apply_update(const ApplyArithmetic& update, Index segment, Range range);

}  // namespace residua::cpu
