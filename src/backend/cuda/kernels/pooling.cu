// Pooling and subsampling. Each gradient is gathered by the thread that owns the input pixel, so
// there are no atomics and the sums have a fixed order.
#include <cmath>

#include "backend/cuda/kernels/octets.cuh"

namespace residua::cuda {
namespace {

/// An Axis with the sizes of its input and output, in 32 bits, which a GPU divides far faster.
struct PoolAxis {
  int kernel, stride, pad, inputs, outputs;

  PoolAxis(const Axis& axis, Index input_size, Index output_size)
      : kernel(static_cast<int>(axis.kernel)),
        stride(static_cast<int>(axis.stride)),
        pad(static_cast<int>(axis.pad_before)),
        inputs(static_cast<int>(input_size)),
        outputs(static_cast<int>(output_size)) {}

  [[nodiscard]] __device__ int origin(int output) const { return output * stride - pad; }
  [[nodiscard]] __device__ int first_tap(int output) const { return max(0, -origin(output)); }
  [[nodiscard]] __device__ int end_tap(int output) const {
    return min(kernel, inputs - origin(output));
  }
  [[nodiscard]] __device__ int taps_inside(int output) const {
    return end_tap(output) - first_tap(output);
  }
  /// These two bound the outputs whose windows cover an input.
  [[nodiscard]] __device__ int first_window(int input) const {
    return (max(0, input + pad - kernel + 1) + stride - 1) / stride;
  }
  [[nodiscard]] __device__ int end_window(int input) const {
    return min((input + pad) / stride + 1, outputs);
  }
};

template <class T, bool whole>
RESIDUA_KERNEL max_pool(Tiling tiling, PoolAxis down, PoolAxis across, const T* x, T* y,
                        std::uint8_t* argmax) {
  const Lane<whole> me(tiling);
  if (me.idle()) return;
  me.for_each_row([&](int row) {
    const int w = row % across.outputs;
    const int h = row / across.outputs % down.outputs;
    const int n = row / across.outputs / down.outputs;
    const int corner = (n * down.inputs + down.origin(h)) * across.inputs + across.origin(w);
    Octet<float> best;
    Octet<float> best_tap;
    for (int lane = 0; lane < octet; ++lane) {
      best.at[lane] = -INFINITY;
      best_tap.at[lane] =
          static_cast<float>(down.first_tap(h) * across.kernel + across.first_tap(w));
    }
    for (int r = down.first_tap(h); r < down.end_tap(h); ++r) {
      for (int s = across.first_tap(w); s < across.end_tap(w); ++s) {
        const Octet<T> values = me.load(x, corner + r * across.inputs + s);
        for (int lane = 0; lane < octet; ++lane) {
          const bool wins = values[lane] > best[lane] || isnan(values[lane]);
          best.at[lane] = wins ? values[lane] : best[lane];
          best_tap.at[lane] = wins ? static_cast<float>(r * across.kernel + s) : best_tap[lane];
        }
      }
    }
    me.store(y, row, [&](int lane) { return best[lane]; });
    if (argmax != nullptr) me.store(argmax, row, [&](int lane) { return best_tap[lane]; });
  });
}

template <class T, bool whole>
RESIDUA_KERNEL max_pool_gradient(Tiling tiling, PoolAxis down, PoolAxis across, const T* dy,
                                 const std::uint8_t* argmax, T* dx) {
  const Lane<whole> me(tiling);
  if (me.idle()) return;
  me.for_each_row([&](int row) {
    const int w = row % across.inputs;
    const int h = row / across.inputs % down.inputs;
    const int n = row / across.inputs / down.inputs;
    Octet<float> sum{};
    for (int i = down.first_window(h); i < down.end_window(h); ++i) {
      for (int j = across.first_window(w); j < across.end_window(w); ++j) {
        const int window = (n * down.outputs + i) * across.outputs + j;
        const int tap = (h - down.origin(i)) * across.kernel + w - across.origin(j);
        const Octet<T> gradient = me.load(dy, window);
        const Octet<std::uint8_t> best_tap = me.load(argmax, window);
        for (int lane = 0; lane < octet; ++lane) {
          sum.at[lane] +=
              best_tap.at[lane] == static_cast<std::uint8_t>(tap) ? gradient[lane] : 0.0F;
        }
      }
    }
    me.store(dx, row, [&](int lane) { return sum[lane]; });
  });
}

template <class T, bool whole>
RESIDUA_KERNEL average_pool(Tiling tiling, PoolAxis down, PoolAxis across, const T* x, T* y) {
  const Lane<whole> me(tiling);
  if (me.idle()) return;
  me.for_each_row([&](int row) {
    const int w = row % across.outputs;
    const int h = row / across.outputs % down.outputs;
    const int n = row / across.outputs / down.outputs;
    const int corner = (n * down.inputs + down.origin(h)) * across.inputs + across.origin(w);
    Octet<float> sum{};
    for (int r = down.first_tap(h); r < down.end_tap(h); ++r) {
      for (int s = across.first_tap(w); s < across.end_tap(w); ++s) {
        const Octet<T> values = me.load(x, corner + r * across.inputs + s);
        for (int lane = 0; lane < octet; ++lane) sum.at[lane] += values[lane];
      }
    }
    const float share = 1 / static_cast<float>(down.taps_inside(h) * across.taps_inside(w));
    me.store(y, row, [&](int lane) { return sum[lane] * share; });
  });
}

template <class T, bool whole>
RESIDUA_KERNEL average_pool_gradient(Tiling tiling, PoolAxis down, PoolAxis across, const T* dy,
                                     T* dx) {
  const Lane<whole> me(tiling);
  if (me.idle()) return;
  me.for_each_row([&](int row) {
    const int w = row % across.inputs;
    const int h = row / across.inputs % down.inputs;
    const int n = row / across.inputs / down.inputs;
    Octet<float> sum{};
    for (int i = down.first_window(h); i < down.end_window(h); ++i) {
      for (int j = across.first_window(w); j < across.end_window(w); ++j) {
        const Octet<T> gradient = me.load(dy, (n * down.outputs + i) * across.outputs + j);
        const float share = 1 / static_cast<float>(down.taps_inside(i) * across.taps_inside(j));
        for (int lane = 0; lane < octet; ++lane) sum.at[lane] += gradient[lane] * share;
      }
    }
    me.store(dx, row, [&](int lane) { return sum[lane]; });
  });
}

/// Computes op::Subsample, or with `backward` its gradient, an element at a time. Only the small
/// CIFAR networks use it.
template <class T>
RESIDUA_KERNEL subsample(Shape from, Shape to, Index stride, bool backward, const T* source,
                         T* result) {
  for_each_item(to.n * to.h * to.w * to.c, [&](Index i) {
    const Index row = i / to.c;
    Index w = row % to.w;
    Index h = row / to.w % to.h;
    const Index c = i % to.c + (from.c - to.c) / 2;
    const bool kept = backward ? h % stride == 0 && w % stride == 0 : c >= 0 && c < from.c;
    h = backward ? h / stride : h * stride;
    w = backward ? w / stride : w * stride;
    result[i] = kept ? source[((row / to.w / to.h * from.h + h) * from.w + w) * from.c + c] : T{};
  });
}

Tiling tiling_of(Shape result) { return {result.rows(), result.c, 1}; }

Launch averaging_launch(const KernelLowering& lowering, const Window& window, TensorId source,
                        TensorId result, bool backward) {
  const Tensor written = lowering.graph[result];
  const Shape input = backward ? written.shape : lowering.graph[source].shape;
  const Shape output = window.output_shape(input, input.c);
  return own_launch([=, on = lowering.stream](const Addresses& at, std::byte*) {
    return with_layout(written, [&](auto element, auto whole) {
      using T = decltype(element);
      constexpr bool aligned = decltype(whole)::value;
      const Tiling tiling = tiling_of(written.shape);
      return bound(on, backward ? average_pool_gradient<T, aligned> : average_pool<T, aligned>,
                   tiling.grid(), tiling, {window.vertical, input.h, output.h},
                   {window.horizontal, input.w, output.w}, at.as<T>(source), at.as<T>(result));
    });
  });
}

Launch subsampling_launch(const KernelLowering& lowering, Index stride, TensorId source,
                          TensorId result, bool backward) {
  return own_launch([=, on = lowering.stream, from = lowering.graph[source].shape,
                     written = lowering.graph[result]](const Addresses& at, std::byte*) {
    return with_element(written.type, [&](auto element) {
      using T = decltype(element);
      return bound(on, subsample<T>, grid_for(written.shape.elements()), from, written.shape,
                   stride, backward, at.as<T>(source), at.as<T>(result));
    });
  });
}

}  // namespace

Launch KernelLowering::operator()(const op::MaxPool& op) const {
  return own_launch(
      [op, on = stream, x = graph[op.x], y = graph[op.y].shape](const Addresses& at, std::byte*) {
        return with_layout(x, [&](auto element, auto whole) {
          using T = decltype(element);
          return bound(on, max_pool<T, decltype(whole)::value>, tiling_of(y).grid(), tiling_of(y),
                       {op.window.vertical, x.shape.h, y.h}, {op.window.horizontal, x.shape.w, y.w},
                       at.as<T>(op.x), at.as<T>(op.y), at.as<std::uint8_t>(op.argmax));
        });
      });
}

Launch KernelLowering::operator()(const op::MaxPoolGradient& op) const {
  return own_launch(
      [op, on = stream, x = graph[op.dx].shape, y = graph[op.dy]](const Addresses& at, std::byte*) {
        return with_layout(y, [&](auto element, auto whole) {
          using T = decltype(element);
          return bound(on, max_pool_gradient<T, decltype(whole)::value>, tiling_of(x).grid(),
                       tiling_of(x), {op.window.vertical, x.h, y.shape.h},
                       {op.window.horizontal, x.w, y.shape.w}, at.as<T>(op.dy),
                       at.as<std::uint8_t>(op.argmax), at.as<T>(op.dx));
        });
      });
}

Launch KernelLowering::operator()(const op::AveragePool& op) const {
  return averaging_launch(*this, op.window, op.x, op.y, /*backward=*/false);
}

Launch KernelLowering::operator()(const op::AveragePoolGradient& op) const {
  return averaging_launch(*this, op.window, op.dy, op.dx, /*backward=*/true);
}

Launch KernelLowering::operator()(const op::Subsample& op) const {
  return subsampling_launch(*this, op.stride, op.x, op.y, /*backward=*/false);
}

Launch KernelLowering::operator()(const op::SubsampleGradient& op) const {
  return subsampling_launch(*this, op.stride, op.dy, op.dx, /*backward=*/true);
}

}  // namespace residua::cuda
