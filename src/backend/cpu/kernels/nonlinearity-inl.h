// The activation functions of graph/activation_formulas.h, on vectors.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

/// Gives `count` vectors the arithmetic that the formulas use. Each step is taken on all of them
/// before the next, because a single vector would spend most of the time waiting for its last step.
template <class D, Index count>
struct Floats {
  template <class Make>
    requires std::is_invocable_v<Make, Index>
  HWY_INLINE explicit Floats(const Make& make) {  // NOLINT(*-member-init)
    unrolled<count>([&](auto i) RESIDUA_LAMBDA { v[i] = make(i); });
  }
  HWY_INLINE Floats(double constant)
      : Floats([&](Index /*i*/)
                   RESIDUA_LAMBDA { return hn::Set(D(), static_cast<float>(constant)); }) {}

  template <class Function>
  [[nodiscard]] HWY_INLINE Floats map(const Function& function) const {
    return Floats([&](Index i) RESIDUA_LAMBDA { return function(v[i]); });
  }

  // NOLINTNEXTLINE(*-c-arrays): a vector type's attributes are lost in a template's argument.
  hn::Vec<D> v[count];
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define RESIDUA_OVER_FLOATS       \
  template <class D, Index count> \
  HWY_INLINE Floats<D, count>
#define RESIDUA_OPERATOR(symbol, function)                                                         \
  RESIDUA_OVER_FLOATS operator symbol(Floats<D, count> a, Floats<D, count> b) {                    \
    return Floats<D, count>([&](Index i) RESIDUA_LAMBDA { return hn::function(a.v[i], b.v[i]); }); \
  }                                                                                                \
  RESIDUA_OVER_FLOATS operator symbol(Floats<D, count> a, double b) {                              \
    return a symbol Floats<D, count>(b);                                                           \
  }                                                                                                \
  RESIDUA_OVER_FLOATS operator symbol(double a, Floats<D, count> b) {                              \
    return Floats<D, count>(a) symbol b;                                                           \
  }
// NOLINTEND(bugprone-macro-parentheses)
RESIDUA_OPERATOR(+, Add)
RESIDUA_OPERATOR(-, Sub)
RESIDUA_OPERATOR(*, Mul)
RESIDUA_OPERATOR(/, Div)
#undef RESIDUA_OPERATOR

/// Returns a b + c, with one rounding.
RESIDUA_OVER_FLOATS fused(Floats<D, count> a, std::type_identity_t<Floats<D, count>> b,
                          std::type_identity_t<Floats<D, count>> c) {
  return Floats<D, count>([&](Index i)
                              RESIDUA_LAMBDA { return hn::MulAdd(a.v[i], b.v[i], c.v[i]); });
}

RESIDUA_OVER_FLOATS rectified(Floats<D, count> x) {
  return x.map([](auto v)
                   RESIDUA_LAMBDA { return hn::IfThenZeroElse(hn::Lt(v, hn::Zero(D())), v); });
}

RESIDUA_OVER_FLOATS clamped(Floats<D, count> x, float low, float high) {
  return x.map([&](auto v) RESIDUA_LAMBDA {
    const auto raised = hn::IfThenElse(hn::Lt(v, hn::Set(D(), low)), hn::Set(D(), low), v);
    return hn::IfThenElse(hn::Gt(v, hn::Set(D(), high)), hn::Set(D(), high), raised);
  });
}

RESIDUA_OVER_FLOATS within(Floats<D, count> x, float low, float high) {
  return x.map([&](auto v) RESIDUA_LAMBDA {
    const auto inside = hn::And(hn::Gt(v, hn::Set(D(), low)), hn::Lt(v, hn::Set(D(), high)));
    return hn::IfThenElseZero(inside, hn::Set(D(), 1));
  });
}

// The bounds keep the results, and their products with gradients, away from infinity and from the
// slow subnormal numbers. Within them this takes half the instructions of Highway's Exp(), which
// also turns NaN into zero. It is 2^n exp(r), with Taylor's series for the small r.
RESIDUA_OVER_FLOATS exponential(Floats<D, count> x) {
  using Reals = Floats<D, count>;
  const Reals bounded = x.map([](auto v) RESIDUA_LAMBDA {
    return hn::IfThenElse(hn::IsNaN(v), v,
                          hn::Min(hn::Max(v, hn::Set(D(), -50)), hn::Set(D(), 50)));
  });
  // Adding this rounds to a whole number, which lands in the lowest bits with an exponent's bias.
  constexpr double shifter = 0x1.8p23 + 127;
  const Reals shifted = fused(bounded, std::numbers::log2e, shifter);
  const Reals n = shifted - shifter;
  // The product of n with the first part of ln 2 is exact.
  constexpr double first_part = 0x1.62p-1;
  const Reals r = fused(n, first_part - std::numbers::ln2, fused(n, -first_part, bounded));
  Reals series = 1.0 / 5040;
  constexpr std::array factorials{720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0};
  unrolled<factorials.size()>([&](auto i)
                                  RESIDUA_LAMBDA { series = fused(series, r, 1 / factorials[i]); });
  return series * shifted.map([](auto v) RESIDUA_LAMBDA {
    return hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), v)));
  });
}

RESIDUA_OVER_FLOATS logistic(Floats<D, count> x) { return 1 / (1 + exponential(0 - x)); }

// Highway has none. This is Abramowitz and Stegun's formula 7.1.26, which is off by up to 1.5e-7.
RESIDUA_OVER_FLOATS error_function(Floats<D, count> x) {
  const auto t = 1 / (1 + 0.3275911 * x.map([](auto v) RESIDUA_LAMBDA { return hn::Abs(v); }));
  const auto polynomial =
      t *
      (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  const auto size = 1 - polynomial * exponential(0 - x * x);
  return Floats<D, count>([&](Index i) RESIDUA_LAMBDA { return hn::CopySign(size.v[i], x.v[i]); });
}

#define RESIDUA_OVER_REALS \
  template <class Real>    \
  HWY_INLINE
#include "graph/activation_formulas.h"

RESIDUA_OVER_FLOATS value_of(Nonlinearity function, Floats<D, count> x) {
  Floats<D, count> slope = x;
  return activated(static_cast<int>(function), x, &slope);
}

RESIDUA_OVER_FLOATS slope_of(Nonlinearity function, Floats<D, count> x) {
  Floats<D, count> slope = x;
  activated(static_cast<int>(function), x, &slope);
  return slope;
}
#undef RESIDUA_OVER_FLOATS

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
