// The activation functions of activation_formulas.h, for float and double on the host and on CUDA.
#pragma once

#include <array>
#include <cmath>
#include <concepts>
#include <string_view>

#include "base/host_and_device.h"

namespace residua {
namespace activation {

template <std::floating_point Real>
RESIDUA_HOST_AND_DEVICE Real exponential(Real x) {
  return std::exp(x);
}

template <std::floating_point Real>
RESIDUA_HOST_AND_DEVICE Real logistic(Real x) {
  return 1 / (1 + std::exp(-x));
}

template <std::floating_point Real>
RESIDUA_HOST_AND_DEVICE Real error_function(Real x) {
  return std::erf(x);
}

template <std::floating_point Real>
RESIDUA_HOST_AND_DEVICE Real rectified(Real x) {
  return x < 0 ? 0 : x;
}

template <std::floating_point Real>
RESIDUA_HOST_AND_DEVICE Real clamped(Real x, float low, float high) {
  if (x < low) return low;
  return x > high ? high : x;
}

template <std::floating_point Real>
RESIDUA_HOST_AND_DEVICE Real within(Real x, float low, float high) {
  return x > low && x < high ? 1 : 0;
}

#define RESIDUA_OVER_REALS \
  template <class Real>    \
  RESIDUA_HOST_AND_DEVICE inline
#include "graph/activation_formulas.h"

}  // namespace activation

#define RESIDUA_ENUMERATOR(name) , name
enum class Nonlinearity { none RESIDUA_ACTIVATIONS(RESIDUA_ENUMERATOR) };
#undef RESIDUA_ENUMERATOR

#define RESIDUA_QUOTED(name) , #name
inline constexpr std::array nonlinearity_names{"none" RESIDUA_ACTIVATIONS(RESIDUA_QUOTED)};
#undef RESIDUA_QUOTED

constexpr std::string_view name_of(Nonlinearity function) {
  return nonlinearity_names[static_cast<std::size_t>(function)];
}

/// Tells whether the backward pass computes the function's slope from its input. ReLU's slope is
/// one bit, which the forward pass saves in a mask, so kernels have a short path for it.
constexpr bool slope_needs_input(Nonlinearity function) {
  return function != Nonlinearity::none && function != Nonlinearity::relu;
}

template <class Real>
RESIDUA_HOST_AND_DEVICE Real value_at(Nonlinearity function, const Real& x) {
  Real slope = x;
  return activation::activated(static_cast<int>(function), x, &slope);
}

template <class Real>
RESIDUA_HOST_AND_DEVICE Real slope_at(Nonlinearity function, const Real& x) {
  Real slope = x;
  activation::activated(static_cast<int>(function), x, &slope);
  return slope;
}

}  // namespace residua
