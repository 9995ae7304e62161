// The kernels that pass over the flat buffers of parameters, gradients and optimizer state.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using Kind = op::UpdateRule::Kind;

static bool all_finite(const float* values, Range range) {
  bool finite = true;
  for_lanes(range, [&](auto d, Index i) HWY_ATTR {
    if (!hn::AllTrue(d, hn::IsFinite(load(f32, d, values, i)))) finite = false;
  });
  return finite;
}

// The kernel keeps sixteen sums whatever the vectors' width, so that every processor gives the same
// result.
static double dot_product(const float* a, const float* b, Range range) {
  constexpr Index width = op::SegmentRow::alignment;
  std::array<double, width> sums{};
  for (Index i = range.begin; i < range.end; i += width) {
#pragma omp simd
    for (Index lane = 0; lane < width; ++lane) sums[lane] += double{a[i + lane]} * b[i + lane];
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

/// Computes formula::update_element a vector at a time.
template <Kind kind>
HWY_INLINE void update_with(const ApplyArithmetic& a, Index segment, Range range) {
  const formula::SegmentUpdate u = a.of_segment(segment);
  const float* gradients = a.gradients_of(segment);
  float* parameters = a.parameters;
  float* velocity = a.velocity;
  float* squares = a.squares;
  const Wide d;
  const auto all = [d](float value) HWY_ATTR { return hn::Set(d, value); };
  for (Index i = range.begin; i < range.end; i += lanes(d)) {
    const auto w = load(f32, d, parameters, i);
    auto g = hn::Mul(load(f32, d, gradients, i), all(u.gradient_factor));
    // Min and Max would turn NaN into a number.
    g = hn::IfThenElse(hn::Gt(hn::Abs(g), all(u.limit)), hn::CopySign(all(u.limit), g), g);
    g = hn::MulAdd(all(u.decay), w, g);
    auto root = all(1);
    if constexpr (kind != Kind::momentum) {
      auto square = load(f32, d, squares, i);
      square = hn::MulAdd(all(u.square_share), hn::MulSub(g, g, square), square);
      store(f32, d, square, squares, i);
      root = hn::Add(hn::Sqrt(hn::MulAdd(square, all(u.square_factor), all(u.inner_epsilon))),
                     all(u.epsilon));
    }
    if constexpr (kind == Kind::rmsprop) g = hn::Div(g, root);
    const auto v =
        hn::MulAdd(all(u.momentum), load(f32, d, velocity, i), hn::Mul(all(u.inflow), g));
    store(f32, d, v, velocity, i);
    auto step = hn::MulAdd(all(u.of_velocity), v, hn::Mul(all(u.of_gradient), g));
    if constexpr (kind == Kind::adam) step = hn::Div(step, root);
    store(f32, d, hn::MulSub(all(u.shrink), w, step), parameters, i);
  }
}

static void apply_update(const ApplyArithmetic& a, Index segment, Range range) {
  if (a.rule.kind == formula::adam_rule) {
    update_with<Kind::adam>(a, segment, range);
  } else if (a.rule.kind == formula::rmsprop_rule) {
    update_with<Kind::rmsprop>(a, segment, range);
  } else {
    update_with<Kind::momentum>(a, segment, range);
  }
}

static void blend(const float* x, float share, float* average, Range range) {
  for_lanes(range, [=](auto d, Index i) HWY_ATTR {
    const auto old = load(f32, d, average, i);
    store(f32, d, hn::MulAdd(hn::Set(d, share), hn::Sub(load(f32, d, x, i), old), old), average, i);
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
