// Layer norm. A warp takes one pixel at a time, and makes a few passes over it in the L1 cache.
#include <cmath>

#include "backend/cuda/kernels/platform.cuh"

namespace residua::cuda {
namespace {

constexpr int pixels_per_block = block_threads / warp_threads;

/// One thread's part of the pixel that its warp has.
struct WarpPixel {
  Index first;
  int channels;

  template <class Body>
  __device__ __forceinline__ void for_each(const Body& body) const {
    for (int c = static_cast<int>(threadIdx.x % warp_threads); c < channels; c += warp_threads)
      body(first + c);
  }

  /// All of the warp's threads must call it, and all get the result.
  template <class Term>
  [[nodiscard]] __device__ __forceinline__ float mean(const Term& term) const {
    float sum = 0;
    for_each([&](Index i) { sum += term(i); });
    return warp_reduce(sum, Sum()) / static_cast<float>(channels);
  }
};

template <class Body>
__device__ __forceinline__ void for_each_pixel(Index pixels, int channels, const Body& body) {
  for (Index row = Index{blockIdx.x} * pixels_per_block + threadIdx.x / warp_threads; row < pixels;
       row += Index{gridDim.x} * pixels_per_block)
    body(row, WarpPixel{row * channels, channels});
}

template <class T>
RESIDUA_KERNEL layer_norm(
    Index pixels, int channels, float epsilon, const T* x, T* y,
    float* inverse_deviation) {  // NOLINT(*-non-const-parameter): the lambda writes it.
  for_each_pixel(pixels, channels, [&](Index row, WarpPixel pixel) {
    const float mean = pixel.mean([&](Index i) { return widen(x[i]); });
    const auto centered = [&](Index i) { return widen(x[i]) - mean; };
    const float scale =
        1 / sqrtf(pixel.mean([&](Index i) { return centered(i) * centered(i); }) + epsilon);
    pixel.for_each([&](Index i) { y[i] = narrow<T>(centered(i) * scale); });
    if (inverse_deviation != nullptr && threadIdx.x % warp_threads == 0)
      inverse_deviation[row] = scale;
  });
}

template <class T>
RESIDUA_KERNEL layer_norm_gradient(Index pixels, int channels, const T* dy, const T* y,
                                   const float* inverse_deviation, T* dx) {
  for_each_pixel(pixels, channels, [&](Index row, WarpPixel pixel) {
    const float mean = pixel.mean([&](Index i) { return widen(dy[i]); });
    const float along_y = pixel.mean([&](Index i) { return widen(dy[i]) * widen(y[i]); });
    const float scale = inverse_deviation[row];
    pixel.for_each(
        [&](Index i) { dx[i] = narrow<T>(scale * (widen(dy[i]) - mean - widen(y[i]) * along_y)); });
  });
}

}  // namespace

Launch KernelLowering::operator()(const op::LayerNorm& op) const {
  return own_launch([op, on = stream, x = graph[op.x]](const Addresses& at, std::byte*) {
    return with_element(x.type, [&](auto element) {
      using T = decltype(element);
      return bound(on, layer_norm<T>, grid_for(x.shape.rows() * warp_threads), x.shape.rows(),
                   static_cast<int>(x.shape.c), static_cast<float>(op.epsilon), at.as<T>(op.x),
                   at.as<T>(op.y), at.as<float>(op.inverse_deviation));
    });
  });
}

Launch KernelLowering::operator()(const op::LayerNormGradient& op) const {
  return own_launch([op, on = stream, y = graph[op.y]](const Addresses& at, std::byte*) {
    return with_element(y.type, [&](auto element) {
      using T = decltype(element);
      return bound(on, layer_norm_gradient<T>, grid_for(y.shape.rows() * warp_threads),
                   y.shape.rows(), static_cast<int>(y.shape.c), at.as<T>(op.dy), at.as<T>(op.y),
                   at.as<float>(op.inverse_deviation), at.as<T>(op.dx));
    });
  });
}

}  // namespace residua::cuda
