// Max pooling, average pooling and subsampling, each with its gradient.
#include <cmath>

#include "backend/reference/definer.h"

namespace residua::reference {
namespace {

struct Maximum {
  double value = 0;
  Index tap = -1;
};

Maximum find_maximum(const Window& window, View x, Position out) {
  Maximum best;
  for (Index r = 0; r < window.vertical.kernel; ++r) {
    for (Index s = 0; s < window.horizontal.kernel; ++s) {
      const Index row = window.vertical.source(out.h, r);
      const Index column = window.horizontal.source(out.w, s);
      if (!x.contains(row, column)) continue;
      const double value = x(out.n, row, column, out.c);
      if (best.tap < 0 || value > best.value || std::isnan(value)) {
        best = {value, r * window.horizontal.kernel + s};
      }
    }
  }
  return best;
}

/// Counts the taps of an output pixel's window that lie inside an input of shape `x`.
double taps_inside(const Window& window, Shape x, Index h, Index w) {
  return static_cast<double>(window.vertical.taps_inside(h, x.h).size() *
                             window.horizontal.taps_inside(w, x.w).size());
}

}  // namespace

Definitions Definer::operator()(const op::MaxPool& op) const {
  const auto maximum = [op, x = view(op.x), out = shape(op.y)](Index i) {
    return find_maximum(op.window, x, Position::of(out, i));
  };
  Definitions outputs{{op.y, [=](Index i) { return maximum(i).value; }}};
  if (op.argmax) {
    outputs.push_back({op.argmax, [=](Index i) { return static_cast<double>(maximum(i).tap); }});
  }
  return outputs;
}

Definitions Definer::operator()(const op::MaxPoolGradient& op) const {
  return {{op.dx, [op, dy = view(op.dy), argmax = view(op.argmax), size = shape(op.dx)](Index i) {
             const Position in = Position::of(size, i);
             return sum_over(op.window, [&](Index r, Index s) {
               const Index row = op.window.vertical.target(in.h, r, dy.shape.h);
               const Index column = op.window.horizontal.target(in.w, s, dy.shape.w);
               const auto tap = static_cast<double>(r * op.window.horizontal.kernel + s);
               const bool is_argmax =
                   dy.contains(row, column) && argmax(in.n, row, column, in.c) == tap;
               return is_argmax ? dy(in.n, row, column, in.c) : 0;
             });
           }}};
}

Definitions Definer::operator()(const op::AveragePool& op) const {
  return {{op.y, [op, x = view(op.x), size = shape(op.y)](Index i) {
             const Position out = Position::of(size, i);
             const double sum = sum_over(op.window, [&](Index r, Index s) {
               const Index row = op.window.vertical.source(out.h, r);
               const Index column = op.window.horizontal.source(out.w, s);
               return x.contains(row, column) ? x(out.n, row, column, out.c) : 0;
             });
             return sum / taps_inside(op.window, x.shape, out.h, out.w);
           }}};
}

Definitions Definer::operator()(const op::AveragePoolGradient& op) const {
  return {{op.dx, [op, dy = view(op.dy), size = shape(op.dx)](Index i) {
             const Position in = Position::of(size, i);
             return sum_over(op.window, [&](Index r, Index s) {
               const Index row = op.window.vertical.target(in.h, r, dy.shape.h);
               const Index column = op.window.horizontal.target(in.w, s, dy.shape.w);
               if (!dy.contains(row, column)) return 0.0;
               return dy(in.n, row, column, in.c) / taps_inside(op.window, size, row, column);
             });
           }}};
}

Definitions Definer::operator()(const op::Subsample& op) const {
  return {{op.y, [op, x = view(op.x), size = shape(op.y)](Index i) {
             const Position out = Position::of(size, i);
             const Index c = out.c - (size.c - x.shape.c) / 2;
             return c >= 0 && c < x.shape.c ? x(out.n, out.h * op.stride, out.w * op.stride, c) : 0;
           }}};
}

Definitions Definer::operator()(const op::SubsampleGradient& op) const {
  return {{op.dx, [op, dy = view(op.dy), size = shape(op.dx)](Index i) {
             const Position in = Position::of(size, i);
             if (in.h % op.stride != 0 || in.w % op.stride != 0) return 0.0;
             return dy(in.n, in.h / op.stride, in.w / op.stride, in.c + (dy.shape.c - size.c) / 2);
           }}};
}

}  // namespace residua::reference
