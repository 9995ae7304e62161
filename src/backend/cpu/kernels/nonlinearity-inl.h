// The activation functions of graph/activation_formulas.h, on vectors.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

/// Gives a vector the arithmetic that the formulas use.
template <class D>
struct Floats {
  HWY_INLINE Floats(hn::Vec<D> values) : v(values) {}
  HWY_INLINE Floats(double constant) : v(hn::Set(D(), static_cast<float>(constant))) {}

  hn::Vec<D> v;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define RESIDUA_OPERATOR(symbol, function)                         \
  template <class D>                                               \
  HWY_INLINE Floats<D> operator symbol(Floats<D> a, Floats<D> b) { \
    return hn::function(a.v, b.v);                                 \
  }                                                                \
  template <class D>                                               \
  HWY_INLINE Floats<D> operator symbol(Floats<D> a, double b) {    \
    return a symbol Floats<D>(b);                                  \
  }                                                                \
  template <class D>                                               \
  HWY_INLINE Floats<D> operator symbol(double a, Floats<D> b) {    \
    return Floats<D>(a) symbol b;                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)
RESIDUA_OPERATOR(+, Add)
RESIDUA_OPERATOR(-, Sub)
RESIDUA_OPERATOR(*, Mul)
RESIDUA_OPERATOR(/, Div)
#undef RESIDUA_OPERATOR

template <class D>
HWY_INLINE Floats<D> rectified(Floats<D> x) {
  return hn::IfThenZeroElse(hn::Lt(x.v, hn::Zero(D())), x.v);
}

template <class D>
HWY_INLINE Floats<D> clamped(Floats<D> x, float low, float high) {
  const auto raised = hn::IfThenElse(hn::Lt(x.v, hn::Set(D(), low)), hn::Set(D(), low), x.v);
  return hn::IfThenElse(hn::Gt(x.v, hn::Set(D(), high)), hn::Set(D(), high), raised);
}

template <class D>
HWY_INLINE Floats<D> within(Floats<D> x, float low, float high) {
  const auto inside = hn::And(hn::Gt(x.v, hn::Set(D(), low)), hn::Lt(x.v, hn::Set(D(), high)));
  return hn::IfThenElseZero(inside, hn::Set(D(), 1));
}

// The bounds keep the results, and their products with gradients, away from infinity and from the
// slow subnormal numbers. Within them this takes half the instructions of Highway's Exp(), which
// also turns NaN into zero. It is 2^n exp(r), with Taylor's series for the small r.
template <class D>
HWY_INLINE Floats<D> exponential(Floats<D> x) {
  const auto constant = [](double value) RESIDUA_LAMBDA { return Floats<D>(value).v; };
  const auto bounded = hn::Min(hn::Max(x.v, constant(-50)), constant(50));
  // Adding this rounds to a whole number, which lands in the lowest bits with an exponent's bias.
  const auto shifter = constant(0x1.8p23 + 127);
  const auto shifted = hn::MulAdd(bounded, constant(std::numbers::log2e), shifter);
  const auto n = hn::Sub(shifted, shifter);
  // The product of n with the first part of ln 2 is exact.
  constexpr double first_part = 0x1.62p-1;
  const auto r = hn::NegMulAdd(n, constant(std::numbers::ln2 - first_part),
                               hn::NegMulAdd(n, constant(first_part), bounded));
  auto series = constant(1.0 / 5040);
  constexpr std::array factorials{720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0};
  unrolled<factorials.size()>(
      [&](auto i) RESIDUA_LAMBDA { series = hn::MulAdd(series, r, constant(1 / factorials[i])); });
  const auto power = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), shifted));
  return hn::IfThenElse(hn::IsNaN(x.v), x.v, hn::Mul(series, hn::BitCast(D(), power)));
}

template <class D>
HWY_INLINE Floats<D> logistic(Floats<D> x) {
  return 1 / (1 + exponential(0 - x));
}

// Highway has none. This is Abramowitz and Stegun's formula 7.1.26, which is off by up to 1.5e-7.
template <class D>
HWY_INLINE Floats<D> error_function(Floats<D> x) {
  const Floats<D> t = 1 / (1 + 0.3275911 * Floats<D>(hn::Abs(x.v)));
  const Floats<D> polynomial =
      t *
      (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  return hn::CopySign((1 - polynomial * exponential(0 - x * x)).v, x.v);
}

#define RESIDUA_OVER_REALS \
  template <class Real>    \
  HWY_INLINE
#include "graph/activation_formulas.h"

template <class D>
HWY_INLINE hn::Vec<D> value_of(D /*d*/, Nonlinearity function, hn::Vec<D> x) {
  Floats<D> slope(x);
  return activated(static_cast<int>(function), Floats<D>(x), &slope).v;
}

template <class D>
HWY_INLINE hn::Vec<D> slope_of(D /*d*/, Nonlinearity function, hn::Vec<D> x) {
  Floats<D> slope(x);
  activated(static_cast<int>(function), Floats<D>(x), &slope);
  return slope.v;
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
