#pragma once

#include <array>
#include <string_view>

#include "graph/tensor.h"

namespace residua {

/// tf32 permits convolutions to round their fp32 inputs to 10 bits. fp64 is for the reference.
enum class Precision { fp32, tf32, bf16, fp16, fp64 };

inline constexpr std::array<std::string_view, 5> precision_names{"fp32", "tf32", "bf16", "fp16",
                                                                 "fp64"};

constexpr std::string_view name_of(Precision precision) {
  return precision_names[static_cast<std::size_t>(precision)];
}

/// Returns the master type, which holds parameters, their gradients, statistics and scalars.
constexpr DType master_type(Precision precision) {
  return precision == Precision::fp64 ? DType::f64 : DType::f32;
}

/// Returns the type of activations and their gradients.
constexpr DType activation_type(Precision precision) {
  if (precision == Precision::bf16) return DType::bf16;
  return precision == Precision::fp16 ? DType::f16 : master_type(precision);
}

/// Small gradients vanish in fp16's narrow range unless the loss is scaled up.
constexpr bool needs_loss_scaling(Precision precision) { return precision == Precision::fp16; }

}  // namespace residua
