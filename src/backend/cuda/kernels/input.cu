// Turns a batch's pixels into the first layer's input. Bytes may also take space-to-depth form.
#include "backend/cuda/fused_kernels.h"
#include "backend/cuda/kernels/octets.cuh"
#include "backend/cuda/kernels/pixels.cuh"
#include "graph/batch.h"

namespace residua::cuda {
namespace {

/// Holds the factors of up to three channels in registers.
struct PixelScaling {
  float scale0, scale1, scale2, shift0, shift1, shift2;

  explicit PixelScaling(const op::NormalizePixels& op)
      : scale0(op.scale.front()),
        scale1(op.scale[op.scale.size() / 2]),
        scale2(op.scale.back()),
        shift0(op.shift.front()),
        shift1(op.shift[op.shift.size() / 2]),
        shift2(op.shift.back()) {}

  __device__ __forceinline__ float operator()(int c, float value) const {
    if (c == 0) return value * scale0 + shift0;
    return c == 1 ? value * scale1 + shift1 : value * scale2 + shift2;
  }
};

/// Treats the batch as one long row of values. A thread takes eight at a time if their number is a
/// multiple of eight (`whole`), and otherwise one.
template <class T, bool whole>
RESIDUA_OCTET_KERNEL(T, whole)
normalize_pixels(Index count, int channels, PixelScaling normalized, const std::uint8_t* pixels,
                 T* y) {
  constexpr int step = whole ? octet : 1;
  for_each_item(count / step, [&](Index i) {
    int c = static_cast<int>(i * step % channels);
    if constexpr (whole) {
      const Octet<std::uint8_t> values = reinterpret_cast<const Octet<std::uint8_t>*>(pixels)[i];
      Octet<T> results;
      for (int lane = 0; lane < octet; ++lane, c = c + 1 == channels ? 0 : c + 1) {
        results.at[lane] = narrow<T>(normalized(c, values[lane]));
      }
      reinterpret_cast<Octet<T>*>(y)[i] = results;
    } else {
      y[i] = narrow<T>(normalized(c, pixels[i]));
    }
  });
}

struct BandScaling {
  // NOLINTNEXTLINE(*-avoid-c-arrays): std::array's members are not device functions.
  float scale[max_channels] = {}, shift[max_channels] = {};

  explicit BandScaling(const op::NormalizePixels& op) {
    for (std::size_t c = 0; c < op.scale.size(); ++c) {
      scale[c] = op.scale[c];
      shift[c] = op.shift[c];
    }
  }
};

template <class T>
RESIDUA_KERNEL normalize_float_pixels(Index count, int channels, BandScaling bands,
                                      const float* pixels, T* y) {
  for_each_item(count, [&](Index i) {
    const int c = static_cast<int>(i % channels);
    y[i] = narrow<T>(pixels[i] * bands.scale[c] + bands.shift[c]);
  });
}

constexpr int padded_colours = 4;

/// Relates a batch of images, or of filters, to its SpaceToDepth form. An octet of that form holds
/// two neighbouring pixels of one row.
struct Squares {
  int height, width, colours, pad_top, pad_left;
  ImageSize size;
  Index octets;

  Squares(Shape plain, Shape squares, Index top, Index left)
      : height(static_cast<int>(plain.h)),
        width(static_cast<int>(plain.w)),
        colours(static_cast<int>(plain.c)),
        pad_top(static_cast<int>(top)),
        pad_left(static_cast<int>(left)),
        size(squares),
        octets(Index{2} * checked_pixels(squares.rows())) {}

  /// Calls `visit(lane, colour, plain_index)` for the lanes of an octet that are not padding.
  template <class Visit>
  __device__ __forceinline__ void for_each_element(Index index, const Visit& visit) const {
    const Pixel square = size.pixel(static_cast<int>(index / 2));
    const int h = 2 * square.h + static_cast<int>(index % 2) - pad_top;
    const int left = 2 * square.w - pad_left;
    if (h < 0 || h >= height) return;
    RESIDUA_UNROLL
    for (int lane = 0; lane < octet; ++lane) {
      const int w = left + lane / padded_colours;
      const int c = lane % padded_colours;
      if (w >= 0 && w < width && c < colours)
        visit(lane, c, ((Index{square.n} * height + h) * width + w) * colours + c);
    }
  }
};

template <class T>
RESIDUA_OCTET_KERNEL(T, true)
write_squares(Squares images, PixelScaling normalized, const std::uint8_t* pixels, Octet<T>* x,
              Squares filters, const T* filter, Octet<T>* w) {
  for_each_item(images.octets, [&](Index i) {
    Octet<T> values{};
    images.for_each_element(i, [&](int lane, int c, Index plain) {
      values.at[lane] = narrow<T>(normalized(c, pixels[plain]));
    });
    x[i] = values;
  });
  if (w == nullptr) return;
  for_each_item(filters.octets, [&](Index i) {
    Octet<T> values{};
    filters.for_each_element(
        i, [&](int lane, int /*c*/, Index plain) { values.at[lane] = filter[plain]; });
    w[i] = values;
  });
}

template <class T>
RESIDUA_KERNEL read_squares(Squares filters, const Octet<T>* squares, T* filter) {
  for_each_item(filters.octets, [&](Index i) {
    const Octet<T> values = squares[i];
    filters.for_each_element(
        i, [&](int lane, int /*c*/, Index plain) { filter[plain] = values.at[lane]; });
  });
}

Squares filter_squares(const Graph& graph, const op::Convolution& conv) {
  return {graph[conv.w].shape, space_to_depth(graph, conv).w, 0, 0};
}

}  // namespace

Launch KernelLowering::operator()(const op::NormalizePixels& op) const {
  const bool floats = graph[op.pixels].type == DType::f32;
  return own_launch([op, floats, on = stream, y = graph[op.y]](const Addresses& at, std::byte*) {
    return with_element(y.type, [&](auto element) {
      using T = decltype(element);
      const Index count = y.shape.elements();
      if (floats) {
        return bound(on, normalize_float_pixels<T>, grid_for(count), count,
                     static_cast<int>(y.shape.c), BandScaling(op), at.as<float>(op.pixels),
                     at.as<T>(op.y));
      }
      return bound(on, count % octet == 0 ? normalize_pixels<T, true> : normalize_pixels<T, false>,
                   grid_for(count / octet), count, static_cast<int>(y.shape.c), PixelScaling(op),
                   at.as<std::uint8_t>(op.pixels), at.as<T>(op.y));
    });
  });
}

SpaceToDepth space_to_depth(const Graph& graph, const op::Convolution& conv) {
  static_assert(SpaceToDepth::channels == Index{2} * 2 * padded_colours);
  const Shape y = graph[conv.y].shape;
  const Window window{{divide_up(conv.window.vertical.kernel, 2)},
                      {divide_up(conv.window.horizontal.kernel, 2)}};
  return {window,
          {y.n, y.h + window.vertical.kernel - 1, y.w + window.horizontal.kernel - 1,
           SpaceToDepth::channels},
          window.filter_shape(y.c, SpaceToDepth::channels)};
}

Kernel space_to_depth_kernel(const KernelLowering& on, const Addresses& at,
                             const op::NormalizePixels& normalize, const op::Convolution& conv,
                             std::byte* x, std::byte* w) {
  const Squares images(on.graph[conv.x].shape, space_to_depth(on.graph, conv).x,
                       conv.window.vertical.pad_before, conv.window.horizontal.pad_before);
  return with_element(on.graph[conv.x].type, [&](auto element) {
    using T = decltype(element);
    return bound(on.stream, write_squares<T>, grid_for(images.octets), images,
                 PixelScaling(normalize), at.as<std::uint8_t>(normalize.pixels),
                 reinterpret_cast<Octet<T>*>(x), filter_squares(on.graph, conv), at.as<T>(conv.w),
                 reinterpret_cast<Octet<T>*>(w));
  });
}

Kernel depth_to_space_kernel(const KernelLowering& on, const Addresses& at,
                             const op::Convolution& conv, const std::byte* dw) {
  const Squares filters = filter_squares(on.graph, conv);
  return with_element(on.graph[conv.w].type, [&](auto element) {
    using T = decltype(element);
    return bound(on.stream, read_squares<T>, grid_for(filters.octets), filters,
                 reinterpret_cast<const Octet<T>*>(dw), at.as<T>(conv.w));
  });
}

}  // namespace residua::cuda
