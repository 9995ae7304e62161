// Convolution with its two gradients. `r` and `s` are a tap's row and column.
#include "backend/reference/definer.h"

namespace residua::reference {
namespace {

double forward(const op::Convolution& op, View x, View w, Position out) {
  const Index first_input = out.c / (w.shape.n / op.groups) * w.shape.c;
  return sum_over(op.window, [&](Index r, Index s) {
    const Index row = op.window.vertical.source(out.h, r);
    const Index column = op.window.horizontal.source(out.w, s);
    if (!x.contains(row, column)) return 0.0;
    return sum_over(w.shape.c, [&](Index c) {
      return x(out.n, row, column, first_input + c) * round_to(x.type, w(out.c, r, s, c));
    });
  });
}

double data_gradient(const op::Convolution& op, View dy, View w, Position in) {
  const Index outputs_per_group = w.shape.n / op.groups;
  const Index first_output = in.c / w.shape.c * outputs_per_group;
  return sum_over(op.window, [&](Index r, Index s) {
    const Index row = op.window.vertical.target(in.h, r, dy.shape.h);
    const Index column = op.window.horizontal.target(in.w, s, dy.shape.w);
    if (!dy.contains(row, column)) return 0.0;
    return sum_over(outputs_per_group, [&](Index k) {
      return dy(in.n, row, column, first_output + k) *
             round_to(dy.type, w(first_output + k, r, s, in.c % w.shape.c));
    });
  });
}

double weight_gradient(const op::Convolution& op, View x, View dy, Position tap) {
  const Index group = tap.n / (dy.shape.c / op.groups);
  const Index input = group * (x.shape.c / op.groups) + tap.c;
  double sum = 0;
  for (Index n = 0; n < dy.shape.n; ++n) {
    for (Index h = 0; h < dy.shape.h; ++h) {
      for (Index w = 0; w < dy.shape.w; ++w) {
        const Index row = op.window.vertical.source(h, tap.h);
        const Index column = op.window.horizontal.source(w, tap.w);
        if (x.contains(row, column)) sum += x(n, row, column, input) * dy(n, h, w, tap.n);
      }
    }
  }
  return sum;
}

}  // namespace

Definitions Definer::operator()(const op::Convolution& op) const {
  const op::Operands operands = op.operands();
  const TensorId output = operands.writes[0];
  const auto formula = std::array{forward, data_gradient, weight_gradient}.at(
      static_cast<std::size_t>(op.direction));
  return {{output, [op, formula, first = view(operands.reads[0]), second = view(operands.reads[1]),
                    out = shape(output)](Index i) {
             return formula(op, first, second, Position::of(out, i));
           }}};
}

}  // namespace residua::reference
