// The cases of graph/update_ops.h.
#include <cmath>
#include <limits>

#include "verify/cases.h"

namespace residua {
namespace {

using namespace operand;
using Kind = op::UpdateRule::Kind;

enum class Scaling { none, clean, overflowed };

constexpr Index flat = 9008;
constexpr Index segment_count = 4;

TensorId segments(CaseBuilder& make) {
  return make.input(table_shape(op::SegmentRow::count, segment_count), DType::f64,
                    listed({16, 4400, 4448, flat, 0, 0.05, 0.1, 0.05, 0, 1, 1, 0}));
}

TensorId scalar(CaseBuilder& make, double value) { return table(make, 1, 1, listed({value})); }

TensorId loss_scale(CaseBuilder& make, Scaling scaling) {
  return scaling == Scaling::none ? TensorId{}
                                  : table(make, 1, op::LossScaleField::count, listed({4, 0, 0}));
}

TensorId overflow(CaseBuilder& make, Scaling scaling) {
  return scaling == Scaling::none ? TensorId{}
                                  : scalar(make, scaling == Scaling::overflowed ? 1 : 0);
}

std::vector<op::UpdateRule> rules() {
  return {
      {},
      {.momentum = 0.9, .clip_norm = 0.1, .clip_value = 0.5},
      {.momentum = 0.9, .nesterov = true, .clip_norm = 100, .kl_clip = 1e-3},
      {.momentum = 0.9, .rate_in_momentum = true, .epsilon = 0.01, .trust = 0.5},
      {.momentum = 0.8, .nesterov = true, .rate_in_momentum = true, .kl_clip = 100},
      {.kind = Kind::rmsprop, .momentum = 0.5, .square_decay = 0.9, .epsilon = 0.1},
      {.momentum = 0.9, .trust = 0.5, .penalty = 0.03},
      {.kind = Kind::rmsprop, .square_decay = 0.9, .inner_epsilon = 0.5},
      {.kind = Kind::adam, .square_decay = 0.99, .epsilon = 0.1, .epsilon_before_correction = true},
      {.kind = Kind::adam, .momentum = 0.9, .square_decay = 0.99, .epsilon = 0.1},
      {.kind = Kind::adam,
       .momentum = 0.9,
       .decoupled_decay = true,
       .square_decay = 0.9,
       .epsilon = 1e-8}};
}

void add_rule(Cases& cases, const op::UpdateRule& rule, Scaling scaling) {
  cases.emplace_back([=](CaseBuilder& make) {
    const auto sums = [&](bool needed, const std::vector<double>& values) {
      return needed ? make.input(vector_shape(segment_count), DType::f64, listed(values))
                    : TensorId{};
    };
    return op::PlanUpdate{rule,
                          segments(make),
                          scalar(make, 0.3),
                          loss_scale(make, scaling),
                          overflow(make, scaling),
                          sums(rule.trust > 0 || rule.clip_norm > 0, {1, 2, 3, 4}),
                          sums(rule.trust > 0, {5, 6, 0, 8}),
                          sums(rule.kl_clip > 0 || rule.penalty > 0, {9, 10, 11, 12}),
                          rule.kind == Kind::adam ? scalar(make, 2) : TensorId{},
                          table_result(make, op::PlanRow::count, segment_count)};
  });
  if (scaling == Scaling::clean) return;
  cases.emplace_back([=](CaseBuilder& make) {
    return op::ApplyUpdate{
        rule,
        table(make, 1, flat),
        rule.kl_clip > 0 ? table(make, 1, flat) : TensorId{},
        segments(make),
        table(make, op::PlanRow::count, segment_count, positive),
        scalar(make, 0.3),
        overflow(make, scaling),
        table(make, 1, flat),
        table(make, 1, flat),
        rule.kind == Kind::momentum ? TensorId{} : table(make, 1, flat, positive)};
  });
}

void add_products(Cases& cases) {
  struct Factor {
    Shape x;
    Window window;
    bool ones;
    Scaling scaling;
  };
  for (const Factor& factor :
       std::vector<Factor>{{{5, 1, 1, 70}, {}, true, Scaling::none},
                           {{3, 19, 21, 5}, {}, false, Scaling::clean},
                           {{2, 6, 5, 12}, square_window(3, 1, 1), false, Scaling::none},
                           {{2, 9, 8, 3}, {{3, 2, 1, 0}, {2, 3, 0, 1}}, true, Scaling::none}}) {
    cases.emplace_back([=](CaseBuilder& make) {
      const Index side =
          factor.window.filter_shape(1, factor.x.c).elements() + (factor.ones ? 1 : 0);
      return op::Gram{factor.window,
                      factor.ones,
                      0.25,
                      image(make, factor.x),
                      loss_scale(make, factor.scaling),
                      table_result(make, side, side)};
    });
  }
  for (const Shape size : {Shape{1, 67, 19, 70}, Shape{1, 5, 1, 3}, Shape{1, 7, 35, 1}}) {
    for (const int form : {0, 1, 2, 3}) {
      cases.emplace_back([form, m = size.h, k = size.w, n = size.c](CaseBuilder& make) {
        const bool transpose_a = form % 2 == 1;
        const bool transpose_b = form >= 2;
        return op::MatrixProduct{transpose_a,
                                 transpose_b,
                                 transpose_a ? table(make, k, m) : table(make, m, k),
                                 transpose_b ? table(make, n, k) : table(make, k, n),
                                 transpose_a ? table(make, m, n) : TensorId{},
                                 transpose_b ? TensorId{} : table(make, m, n),
                                 table_result(make, m, n)};
      });
    }
  }
}

void add_loss_scaling(Cases& cases) {
  constexpr Index count = 5003;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (const auto& [position, value] : std::vector<std::pair<Index, double>>{
           {7, 1e30}, {0, infinity}, {count / 2, std::nan("")}, {count - 1, -infinity}}) {
    cases.emplace_back([at = position, special = value](CaseBuilder& make) {
      const auto fill = [=](Index i, Random& random) {
        return i == at ? special : random.normal();
      };
      return op::FindOverflow{table(make, 1, count, fill), table_result(make, 1, 1)};
    });
  }
  // Each entry holds the overflow flag, the clean steps so far and the growth interval.
  for (const auto& state :
       std::vector<std::array<double, 3>>{{0, 1, 5}, {0, 4, 5}, {1, 2, 5}, {0, 0, 0}, {1, 0, 0}}) {
    cases.emplace_back([=](CaseBuilder& make) {
      return op::AdjustLossScale{
          .overflow = table(make, 1, 1, listed({state[0]})),
          .loss_scale = table(make, 1, op::LossScaleField::count, listed({8, state[1], 3})),
          .growth_interval = static_cast<Index>(state[2])};
    });
  }
}

}  // namespace

void add_update_cases(Cases& cases) {
  add_loss_scaling(cases);
  cases.emplace_back([](CaseBuilder& make) {
    return op::SegmentProducts{table(make, 1, flat), table(make, 1, flat), segments(make),
                               make.output(vector_shape(segment_count), DType::f64)};
  });
  for (const Scaling scaling : {Scaling::none, Scaling::clean, Scaling::overflowed}) {
    for (const op::UpdateRule& rule : rules()) add_rule(cases, rule, scaling);
    cases.emplace_back([=](CaseBuilder& make) {
      return op::Blend{table(make, 1, 5003), scalar(make, 0.1), overflow(make, scaling),
                       table(make, 1, 5003)};
    });
  }
  add_products(cases);
}

}  // namespace residua
