// The vector kernels that run on any processor. Each does one thread's share of an operation, with
// the best instruction set that it finds at run time. A `void*` holds activations of `type`, and a
// null pointer is an absent operand. An operand's gap counts the elements that follow each pixel.
#pragma once

#include <cstdint>

#include "backend/affine.h"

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
  Index x_gap = 0;
};
void channel_moments(const MomentsArgs& args, Range rows, PartialSums sums);

struct ActivateArgs {
  DType type;
  Index channels;
  const void* x;
  Affine of_x;
  const void* residual;
  Affine of_residual;
  Nonlinearity function;
  void* y;
  std::uint8_t* mask;
  Index x_gap = 0, y_gap = 0;
};
void activate(const ActivateArgs& args, Range rows);

/// The kernel takes its sums if `sums` has room for them. Without `x`, the second is meaningless.
struct GateArgs {
  DType type;
  Index channels;
  const void* dy;
  const void* other_dy = nullptr;
  const std::uint8_t* mask = nullptr;
  const void* x = nullptr;
  const float* mean = nullptr;
  void* gated = nullptr;
  Nonlinearity function = Nonlinearity::none;
  Affine of_x = {};
  Index x_gap = 0;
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
  Index x_gap = 0, dx_gap = 0;
};
void norm_data_gradient(const NormGradientArgs& args, Range rows);

// These are in kernels/layer_norm-inl.h. The forward kernel has no `dy`.
struct LayerNormArgs {
  DType type;
  Index channels;
  const void* x_or_y;
  const void* dy;
  float* inverse_deviation;
  void* result;
  float epsilon = 0;
};
void layer_norm(const LayerNormArgs& args, Range rows);
void layer_norm_gradient(const LayerNormArgs& args, Range rows);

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
void average_pool(const PoolArgs& args, Range lines);
void average_pool_gradient(const PoolArgs& args, Range lines);

// These are in kernels/elementwise-inl.h.
/// Converts the elements in `range` to the same positions of `to`. One of the two types must be
/// f32.
void convert(DType from_type, const void* from, DType to_type, void* to, Range range);

/// Describes a copy between rows that begin a stride apart. One of the two types must be f32.
struct CopyArgs {
  DType from_type;
  const void* from;
  Index from_stride;
  DType to_type;
  void* to;
  Index to_stride;
  Index columns;
  /// The copy is added to what is there.
  bool adds = false;
};
void copy_rows(const CopyArgs& args, Index rows);

struct MultiplyAddArgs {
  /// A broadcast input has a `pitch` of 0. Any other has one of `channels`.
  struct Input {
    const void* values;
    Index pitch;
  };

  DType type;
  Index channels;
  Input x, factor, addend;
  float scale;
  void* y;
};
void multiply_add(const MultiplyAddArgs& args, Range rows);

/// The elements belong to one image, and x and y point at the first of them.
struct DropoutArgs {
  DType type;
  formula::MaskRule rule;
  formula::ImageKey key;
  const void* x;
  void* y;
};
void apply_mask(const DropoutArgs& args, Range elements);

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
