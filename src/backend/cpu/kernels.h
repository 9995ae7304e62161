// The vector kernels that run on any processor. Each does one thread's share of an operation, with
// the best instruction set that it finds at run time. A `void*` holds activations of `type`, and a
// null pointer is an absent operand.
#pragma once

#include <cstdint>

#include "graph/ops.h"

namespace residua {
struct ApplyArithmetic;
}

namespace residua::cpu {

[[nodiscard]] const char* vector_instruction_set();

/// One thread's two running sums per channel. A kernel gathers them in fp32 in `recent`, and from
/// time to time adds those to `totals`.
struct PartialSums {
  double* totals = nullptr;
  float* recent = nullptr;
};

// These are in kernels/normalization-inl.h. A Range counts pixels.
struct MomentsArgs {
  DType type;
  Index channels;
  const void* x;
  /// The kernel subtracts this from x before summing, so that a large mean does not swamp the
  /// variance.
  const float* pivot;
};
void channel_moments(const MomentsArgs& args, Range rows, PartialSums sums);

/// Turns the sums of `pixels` values around a pivot into their sums around zero.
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
  /// This many elements of padding follow each pixel of y.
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
  const float* coefficients;
  void* dx;
  /// This many elements of padding follow each pixel of dx.
  Index gap = 0;
};
void norm_data_gradient(const NormGradientArgs& args, Range rows);

// These are in kernels/pooling-inl.h. `lines` are those of the written tensor, numbered through the
// batch.
struct PoolArgs {
  DType type;
  Window window;
  /// These are the shapes before and after pooling, whichever of them the kernel writes.
  Shape large, small;
  const void* source;
  void* result;
  std::uint8_t* argmax;
};
void max_pool(const PoolArgs& args, Range lines);
void max_pool_gradient(const PoolArgs& args, Range lines);
void global_average_pool(const PoolArgs& args, Range images);
void global_average_pool_gradient(const PoolArgs& args, Range images);

// These are in kernels/elementwise-inl.h.
/// Converts the elements in `range` to the same positions of `to`. One of the two types must be
/// f32.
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

// This is in kernels/loss-inl.h.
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

// These are in kernels/update-inl.h.
[[nodiscard]] bool all_finite(const float* values, Range range);
void blend(const float* x, float share, float* average, Range range);
// The ends of these two ranges are multiples of op::SegmentRow::alignment.
[[nodiscard]] double dot_product(const float* a, const float* b, Range range);
void apply_update(const ApplyArithmetic& update, Index segment, Range range);

}  // namespace residua::cpu
