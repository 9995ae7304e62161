// The kernels of depthwise.h. A tile's pixels and one row of taps stay in registers, and each pixel
// of the padded line is loaded once and meets all of them that it lies under.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using depthwise::Line;

/// Calls `meet(pixel, tap, value)` with the value of `padded` under each tap of a tile's pixels.
template <Index kernel, Index stride, class D, class Meet>
HWY_INLINE void slide(D d, const float* padded, Index channels, const Meet& meet) {
  unrolled<(depthwise::tile - 1) * stride + kernel>([&](auto position) RESIDUA_LAMBDA {
    const auto value = hn::LoadU(d, padded + position * channels);
    unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA {
      constexpr Index origin = decltype(position)::value - decltype(tap)::value;
      if constexpr (origin >= 0 && origin % stride == 0 && origin / stride < depthwise::tile)
        meet(origin / stride, tap, value);
    });
  });
}

/// Calls `body(d, c)` for each vector of channels.
template <class Body>
HWY_INLINE void for_channels(Index channels, const Body& body) {
  Index c = 0;
  for (; c + lanes(Wide()) <= channels; c += lanes(Wide())) body(Wide(), c);
  if constexpr (hn::MaxLanes(Wide()) > depthwise::channel_unit) {
    if (c < channels) body(Half(), c);
  }
}

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
template <Index kernel, Index stride>
HWY_NOINLINE void convolve_line(Line line, const float* filter, float* result) {
  const Index channels = line.channels;
  for (Index first = 0; first < line.width; first += depthwise::tile) {
    for_channels(channels, [&](auto d, Index c) RESIDUA_LAMBDA {
      hn::Vec<decltype(d)> sums[depthwise::tile];
      unrolled<depthwise::tile>([&](auto pixel) RESIDUA_LAMBDA { sums[pixel] = hn::Zero(d); });
      for (Index row = 0; row < line.rows; ++row) {
        hn::Vec<decltype(d)> taps[kernel];
        unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA {
          taps[tap] = hn::LoadU(d, filter + line.taps_at[row] + tap * channels + c);
        });
        slide<kernel, stride>(d, line.padded[row] + first * stride * channels + c, channels,
                              [&](Index pixel, Index tap, auto value) RESIDUA_LAMBDA {
                                sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
                              });
      }
      unrolled<depthwise::tile>([&](auto pixel) RESIDUA_LAMBDA {
        if (first + pixel < line.width)
          hn::StoreU(sums[pixel], d, result + (first + pixel) * channels + c);
      });
    });
  }
}

template <Index kernel>
HWY_NOINLINE void correlate_line(Line line, const float* values, float* sums) {
  const Index channels = line.channels;
  for (Index first = 0; first < line.width; first += depthwise::tile) {
    for_channels(channels, [&](auto d, Index c) RESIDUA_LAMBDA {
      hn::Vec<decltype(d)> pixels[depthwise::tile];
      unrolled<depthwise::tile>([&](auto pixel) RESIDUA_LAMBDA {
        pixels[pixel] = first + pixel < line.width
                            ? hn::LoadU(d, values + (first + pixel) * channels + c)
                            : hn::Zero(d);
      });
      for (Index row = 0; row < line.rows; ++row) {
        hn::Vec<decltype(d)> taps[kernel];
        unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA { taps[tap] = hn::Zero(d); });
        slide<kernel, 1>(d, line.padded[row] + first * channels + c, channels,
                         [&](Index pixel, Index tap, auto value) RESIDUA_LAMBDA {
                           taps[tap] = hn::MulAdd(value, pixels[pixel], taps[tap]);
                         });
        unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA {
          float* sum = sums + line.taps_at[row] + tap * channels + c;
          hn::StoreU(hn::Add(taps[tap], hn::LoadU(d, sum)), d, sum);
        });
      }
    });
  }
}
// NOLINTEND(*-c-arrays)

static void convolve(const Line& line, const float* filter, float* result) {
  constexpr std::array kernels{convolve_line<3, 1>, convolve_line<3, 2>, convolve_line<5, 1>,
                               convolve_line<5, 2>, convolve_line<7, 1>, convolve_line<7, 2>};
  kernels[line.kernel - 3 + line.stride - 1](line, filter, result);
}

static void correlate(const Line& line, const float* values, float* sums) {
  constexpr std::array kernels{correlate_line<3>, correlate_line<5>, correlate_line<7>};
  kernels[line.kernel / 2 - 1](line, values, sums);
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
