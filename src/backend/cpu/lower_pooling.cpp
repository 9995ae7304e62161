#include <cstring>

#include "backend/cpu/lowering.h"
#include "graph/elements.h"

namespace residua::cpu {
namespace {

struct PoolOperands {
  TensorId source, result, argmax;
  bool backward;
};

Launch pool_launch(const Graph& graph, void (*kernel)(const PoolArgs&, Range), const Window& window,
                   PoolOperands operands, Index count) {
  const Tensor& source = graph[operands.source];
  PoolArgs args{source.type, window, source.shape, graph[operands.result].shape, {}, {}, {}};
  if (operands.backward) std::swap(args.large, args.small);
  return own_launch([=](const Addresses& at, std::byte*) mutable {
    args.source = at[operands.source];
    args.result = at[operands.result];
    args.argmax = at.as<std::uint8_t>(operands.argmax);
    return in_parallel(kernel, args, count);
  });
}

/// Computes op::Subsample or its gradient. Both clear their result and then copy the same runs of
/// channels, in opposite directions.
void subsample(const PoolArgs& a, Range images, bool backward) {
  const Index element = size_of(a.type);
  const Index image_bytes = (backward ? a.large : a.small).elements() / a.large.n * element;
  auto* result = static_cast<std::byte*>(a.result);
  const auto* source = static_cast<const std::byte*>(a.source);
  std::memset(result + images.begin * image_bytes, 0, images.size() * image_bytes);
  const Index stride = a.window.vertical.stride;
  for (Index line = images.begin * a.small.h; line < images.end * a.small.h; ++line) {
    const Index large_line = line / a.small.h * a.large.h + line % a.small.h * stride;
    for (Index w = 0; w < a.small.w; ++w) {
      Index from = (large_line * a.large.w + w * stride) * a.large.c;
      Index to = (line * a.small.w + w) * a.small.c + (a.small.c - a.large.c) / 2;
      if (backward) std::swap(from, to);
      std::memcpy(result + to * element, source + from * element, a.large.c * element);
    }
  }
}

}  // namespace

Launch Lowering::operator()(const op::MaxPool& op) const {
  return pool_launch(graph, max_pool, op.window, {op.x, op.y, op.argmax, false},
                     shape(op.y).n * shape(op.y).h);
}

Launch Lowering::operator()(const op::MaxPoolGradient& op) const {
  return pool_launch(graph, max_pool_gradient, op.window, {op.dy, op.dx, op.argmax, true},
                     shape(op.dx).n * shape(op.dx).h);
}

Launch Lowering::operator()(const op::AveragePool& op) const {
  return pool_launch(graph, average_pool, op.window, {op.x, op.y, {}, false},
                     shape(op.y).n * shape(op.y).h);
}

Launch Lowering::operator()(const op::AveragePoolGradient& op) const {
  return pool_launch(graph, average_pool_gradient, op.window, {op.dy, op.dx, {}, true},
                     shape(op.dx).n * shape(op.dx).h);
}

// This borrows op::GateGradient's kernel for its two sums, as op::ChannelSum does, an image at a
// time.
Launch Lowering::operator()(const op::ImageSum& op) const {
  const Shape x = shape(op.x);
  const Index parts = std::min<Index>(thread_count(), x.n);
  const auto bind = [=, type = activations()](const Addresses& at, std::byte* scratch) -> Kernel {
    return [=, args = GateArgs{.type = type, .channels = x.c, .dy = at[op.x], .x = at[op.factor]},
            sums = ChannelSums{x.c, scratch}, y = at[op.y]] {
      parallel_parts(parts, [&](Index part) {
        const Range images = share_of(x.n, part, parts);
        const double* totals = sums.of(part).totals + (op.factor ? x.c : 0);
        for (Index n = images.begin; n < images.end; ++n) {
          sums.clear(part);
          gate_gradient(args, {n * x.area(), (n + 1) * x.area()}, sums.of(part));
          for (Index c = 0; c < x.c; ++c) store_element(type, y, n * x.c + c, op.scale * totals[c]);
        }
      });
    };
  };
  return own_launch(bind, ChannelSums::scratch_bytes(x.c, parts));
}

Launch Lowering::operator()(const op::Subsample& op) const {
  return pool_launch(
      graph, [](const PoolArgs& args, Range images) { subsample(args, images, false); },
      square_window(1, op.stride, 0), {op.x, op.y, {}, false}, shape(op.x).n);
}

Launch Lowering::operator()(const op::SubsampleGradient& op) const {
  return pool_launch(
      graph, [](const PoolArgs& args, Range images) { subsample(args, images, true); },
      square_window(1, op.stride, 0), {op.dy, op.dx, {}, true}, shape(op.dx).n);
}

}  // namespace residua::cpu
