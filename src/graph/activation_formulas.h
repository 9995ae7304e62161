// The activation functions, written in the subset that C++, CUDA and OpenCL C have in common. Each
// formula returns the function's value at `x`, and stores its derivative in `slope`.
//
// The file has no guard, because each kind of number includes it again. The includer defines
// RESIDUA_OVER_REALS, which begins a function of some type `Real`, and gives that type arithmetic
// and these functions:
//
//   exponential(x), logistic(x), error_function(x)
//   rectified(x)            max(x, 0)
//   clamped(x, low, high)
//   within(x, low, high)    1 if low < x < high, and otherwise 0
//
// All but within() pass NaN on. The ONNX form of a function is traced from its formula.

#ifndef RESIDUA_ACTIVATIONS
/// Calls `each` with the name of every function.
#define RESIDUA_ACTIVATIONS(each)                                                              \
  each(relu) each(relu6) each(sigmoid) each(silu) each(gelu) each(hardsigmoid) each(hardswish) \
      each(mish)
#endif

// NOLINTBEGIN(*-c-style-cast,*-value-param): OpenCL C has neither static_cast nor references.
RESIDUA_OVER_REALS Real relu_formula(Real x, Real* slope) {
  *slope = within(x, 0, INFINITY);
  return rectified(x);
}

RESIDUA_OVER_REALS Real relu6_formula(Real x, Real* slope) {
  *slope = within(x, 0, 6);
  return clamped(x, 0, 6);
}

RESIDUA_OVER_REALS Real sigmoid_formula(Real x, Real* slope) {
  const Real gate = logistic(x);
  *slope = gate * (1 - gate);
  return gate;
}

RESIDUA_OVER_REALS Real silu_formula(Real x, Real* slope) {
  const Real gate = logistic(x);
  *slope = gate * (1 + x * (1 - gate));
  return x * gate;
}

// The constants are 1 / sqrt(2) and 1 / sqrt(2 pi).
RESIDUA_OVER_REALS Real gelu_formula(Real x, Real* slope) {
  const Real scaled = x * (Real)0.70710678118654752;
  const Real gate = (1 + error_function(scaled)) / 2;
  *slope = gate + x * exponential(0 - scaled * scaled) * (Real)0.39894228040143268;
  return x * gate;
}

RESIDUA_OVER_REALS Real hardsigmoid_formula(Real x, Real* slope) {
  *slope = within(x, -3, 3) / 6;
  return clamped(x + 3, 0, 6) / 6;
}

RESIDUA_OVER_REALS Real hardswish_formula(Real x, Real* slope) {
  const Real gate = hardsigmoid_formula(x, slope);
  *slope = gate + x * *slope;
  return x * gate;
}

// The gate is tanh(softplus(x)), written in terms of the logistic function.
RESIDUA_OVER_REALS Real mish_formula(Real x, Real* slope) {
  const Real s = logistic(x);
  const Real gate = s * (2 - s) / (2 - s * (2 - s));
  *slope = gate + x * s * (1 - gate * gate);
  return x * gate;
}

/// Evaluates the function at this position of RESIDUA_ACTIVATIONS. Positions count from 1, as the
/// values of Nonlinearity do, and 0 is the identity.
RESIDUA_OVER_REALS Real activated(int position, Real x, Real* slope) {
  int each = 0;
#define RESIDUA_TRY_FORMULA(name) \
  if (position == ++each) return name##_formula(x, slope);
  RESIDUA_ACTIVATIONS(RESIDUA_TRY_FORMULA)
#undef RESIDUA_TRY_FORMULA
  *slope = 1;
  return x;
}
// NOLINTEND(*-c-style-cast,*-value-param)

#undef RESIDUA_OVER_REALS
