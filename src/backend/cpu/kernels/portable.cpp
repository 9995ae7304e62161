// Compiles the kernels of kernels.h once for each instruction set, and dispatches to the best one
// that the processor has. They share this translation unit because parsing Highway takes longer
// than compiling most of them. Highway includes this file again for each instruction set, so the
// -inl.h files that only it includes have no guard.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "backend/cpu/kernels.h"
#include "backend/update_arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/kernels/portable.cpp"
#include <hwy/foreach_target.h>
// The headers below are compiled once per instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "backend/cpu/kernels/elementwise-inl.h"
#include "backend/cpu/kernels/layer_norm-inl.h"
#include "backend/cpu/kernels/loss-inl.h"
#include "backend/cpu/kernels/normalization-inl.h"
#include "backend/cpu/kernels/pooling-inl.h"
#include "backend/cpu/kernels/update-inl.h"

#if HWY_ONCE
namespace residua::cpu {

RESIDUA_DISPATCH(const char*, vector_instruction_set, (), ())
RESIDUA_DISPATCH(void, copy_rows, (const CopyArgs& args, Index rows), (args, rows))

void convert(DType from_type, const void* from, DType to_type, void* to, Range range) {
  copy_rows(
      {from_type, static_cast<const std::byte*>(from) + range.begin * size_of(from_type), 0,
       to_type, static_cast<std::byte*>(to) + range.begin * size_of(to_type), 0, range.size()},
      1);
}

RESIDUA_DISPATCH(void, multiply_add, (const MultiplyAddArgs& args, Range rows), (args, rows))
RESIDUA_DISPATCH(void, apply_mask, (const DropoutArgs& args, Range elements), (args, elements))
RESIDUA_DISPATCH(void, layer_norm, (const LayerNormArgs& args, Range rows), (args, rows))
RESIDUA_DISPATCH(void, layer_norm_gradient, (const LayerNormArgs& args, Range rows), (args, rows))
RESIDUA_DISPATCH(void, softmax_cross_entropy, (const LossArgs& args, Range samples),
                 (args, samples))
RESIDUA_DISPATCH(void, channel_moments, (const MomentsArgs& args, Range rows, PartialSums sums),
                 (args, rows, sums))
RESIDUA_DISPATCH(void, activate, (const ActivateArgs& args, Range rows), (args, rows))
RESIDUA_DISPATCH(void, gate_gradient, (const GateArgs& args, Range rows, PartialSums sums),
                 (args, rows, sums))
RESIDUA_DISPATCH(void, norm_data_gradient, (const NormGradientArgs& args, Range rows), (args, rows))
RESIDUA_DISPATCH(void, max_pool, (const PoolArgs& args, Range lines), (args, lines))
RESIDUA_DISPATCH(void, max_pool_gradient, (const PoolArgs& args, Range lines), (args, lines))
RESIDUA_DISPATCH(void, average_pool, (const PoolArgs& args, Range lines), (args, lines))
RESIDUA_DISPATCH(void, average_pool_gradient, (const PoolArgs& args, Range lines), (args, lines))
RESIDUA_DISPATCH(bool, all_finite, (const float* values, Range range), (values, range))
RESIDUA_DISPATCH(double, dot_product, (const float* a, const float* b, Range range), (a, b, range))
RESIDUA_DISPATCH(void, apply_update, (const ApplyArithmetic& update, Index segment, Range range),
                 (update, segment, range))
RESIDUA_DISPATCH(void, blend, (const float* x, float share, float* average, Range range),
                 (x, share, average, range))

}  // namespace residua::cpu
#endif
