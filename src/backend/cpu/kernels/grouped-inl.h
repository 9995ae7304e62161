// The kernels of grouped.h. A tile's pixels and one row of taps stay in registers, and each pixel
// of the padded line is loaded once and meets all of them that it lies under.
//
// A vector's lanes are channels. With several channels in a group, the kernels take one member of
// each group at a time, spread over its group's lanes, and treat that as a depthwise layer.
#include "backend/cpu/kernels/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using grouped::Line;

enum class GroupSize { one, within_vector, whole_vectors };

/// Loads one member of each group for the vector of channels that begins at `c`.
template <GroupSize size, class D>
class MemberLoader {
 public:
  HWY_INLINE MemberLoader(Index group_size, Index c, Index member)
      : first_(size == GroupSize::whole_vectors ? (c & -group_size) + member : c),
        sources_(hn::Or(hn::And(hn::Iota(Integers(), 0), splat(-group_size)), splat(member))) {}

  [[nodiscard]] HWY_INLINE Index first() const { return first_; }

  /// `place` is a pixel's channel first().
  HWY_INLINE hn::Vec<D> operator()(const float* place) const {
    if constexpr (size == GroupSize::whole_vectors) return hn::Set(D(), *place);
    if constexpr (size == GroupSize::one) return hn::LoadU(D(), place);
    return hn::TableLookupLanes(hn::LoadU(D(), place), hn::IndicesFromVec(D(), sources_));
  }

 private:
  using Integers = hn::RebindToSigned<D>;
  static HWY_INLINE hn::Vec<Integers> splat(Index value) {
    return hn::Set(Integers(), static_cast<std::int32_t>(value));
  }

  Index first_;
  hn::Vec<Integers> sources_;
};

/// Calls `meet(pixel, tap, value)` with the value of `padded` under each tap of a tile's pixels.
template <Index kernel, Index stride, class Loader, class Meet>
HWY_INLINE void slide(const Loader& loader, const float* padded, Index channels, const Meet& meet) {
  padded += loader.first();
  unrolled<(grouped::tile - 1) * stride + kernel>([&](auto position) RESIDUA_LAMBDA {
    const auto value = loader(padded + position * channels);
    unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA {
      constexpr Index origin = decltype(position)::value - decltype(tap)::value;
      if constexpr (origin >= 0 && origin % stride == 0 && origin / stride < grouped::tile)
        meet(origin / stride, tap, value);
    });
  });
}

/// Calls `body(d, first, c)` for each tile's first pixel and each vector of channels. The weights
/// of large groups would not stay in the L1 cache for the next tile, so there the tiles change
/// faster.
template <GroupSize size, class Body>
HWY_INLINE void for_each_tile(const Line& line, const Body& body) {
  const Index span = size == GroupSize::one ? grouped::tile : line.width;
  for (Index start = 0; start < line.width; start += span) {
    const auto tiles = [&](auto d, Index c) RESIDUA_LAMBDA {
      for (Index first = start; first < start + span; first += grouped::tile) body(d, first, c);
    };
    Index c = 0;
    for (; c + lanes(Wide()) <= line.channels; c += lanes(Wide())) tiles(Wide(), c);
    if constexpr (hn::MaxLanes(Wide()) > grouped::channel_unit) {
      if (c < line.channels) tiles(Half(), c);
    }
  }
}

/// Calls `body(loader, padded, offset)` for each row of taps and each member of a group. `padded`
/// is the tile's first pixel in the row's line, and `offset` that of its first tap in the filter.
template <Index kernel, GroupSize size, class D, class Body>
HWY_INLINE void for_each_row(D /*d*/, const Line& line, Index pixel, Index c, const Body& body) {
  const Index members = size == GroupSize::one ? 1 : line.group_size;
  const Index weights = grouped::weight_at(kernel, members, c, 0, 0);
  for (Index row = 0; row < line.rows; ++row) {
    const float* padded = line.padded[row] + pixel * line.channels;
    for (Index member = 0; member < members; ++member) {
      body(MemberLoader<size, D>(members, c, member), padded,
           line.taps_at[row] + weights + member * kernel * grouped::vector_unit);
    }
  }
}

// NOLINTBEGIN(*-c-arrays): a vector type's attributes are lost in a template's argument.
template <Index kernel, Index stride, GroupSize size>
HWY_NOINLINE void convolve_line(Line line, const float* filter, float* result) {
  const Index channels = line.channels;
  for_each_tile<size>(line, [&](auto d, Index first, Index c) RESIDUA_LAMBDA {
    hn::Vec<decltype(d)> sums[grouped::tile];
    unrolled<grouped::tile>([&](auto pixel) RESIDUA_LAMBDA { sums[pixel] = hn::Zero(d); });
    const auto add_row = [&](const auto& loader, const float* padded, Index at) RESIDUA_LAMBDA {
      hn::Vec<decltype(d)> taps[kernel];
      unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA {
        taps[tap] = hn::LoadU(d, filter + at + tap * grouped::vector_unit);
      });
      slide<kernel, stride>(loader, padded, channels,
                            [&](Index pixel, Index tap, auto value) RESIDUA_LAMBDA {
                              sums[pixel] = hn::MulAdd(value, taps[tap], sums[pixel]);
                            });
    };
    for_each_row<kernel, size>(d, line, first * stride, c, add_row);
    unrolled<grouped::tile>([&](auto pixel) RESIDUA_LAMBDA {
      if (first + pixel < line.width)
        hn::StoreU(sums[pixel], d, result + (first + pixel) * channels + c);
    });
  });
}

template <Index kernel, GroupSize size>
HWY_NOINLINE void correlate_line(Line line, const float* values, float* sums) {
  const Index channels = line.channels;
  for_each_tile<size>(line, [&](auto d, Index first, Index c) RESIDUA_LAMBDA {
    hn::Vec<decltype(d)> pixels[grouped::tile];
    unrolled<grouped::tile>([&](auto pixel) RESIDUA_LAMBDA {
      pixels[pixel] = first + pixel < line.width
                          ? hn::LoadU(d, values + (first + pixel) * channels + c)
                          : hn::Zero(d);
    });
    const auto add_row = [&](const auto& loader, const float* padded, Index at) RESIDUA_LAMBDA {
      hn::Vec<decltype(d)> taps[kernel];
      unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA { taps[tap] = hn::Zero(d); });
      slide<kernel, 1>(loader, padded, channels,
                       [&](Index pixel, Index tap, auto value) RESIDUA_LAMBDA {
                         taps[tap] = hn::MulAdd(value, pixels[pixel], taps[tap]);
                       });
      unrolled<kernel>([&](auto tap) RESIDUA_LAMBDA {
        float* sum = sums + at + tap * grouped::vector_unit;
        hn::StoreU(hn::Add(taps[tap], hn::LoadU(d, sum)), d, sum);
      });
    };
    for_each_row<kernel, size>(d, line, first, c, add_row);
  });
}
// NOLINTEND(*-c-arrays)

/// Returns a line's position in the tables of kernels below.
inline Index variant_of(const Line& line) {
  if (line.group_size == 1) return line.kernel / 2 - 1;
  return line.group_size < lanes(Wide()) ? 3 : 4;
}

template <Index stride>
HWY_INLINE void convolve_at_stride(const Line& line, const float* filter, float* result) {
  using enum GroupSize;
  constexpr std::array kernels{
      convolve_line<3, stride, one>, convolve_line<5, stride, one>, convolve_line<7, stride, one>,
      convolve_line<3, stride, within_vector>, convolve_line<3, stride, whole_vectors>};
  kernels[variant_of(line)](line, filter, result);
}

static void convolve(const Line& line, const float* filter, float* result) {
  (line.stride == 1 ? convolve_at_stride<1> : convolve_at_stride<2>)(line, filter, result);
}

static void correlate(const Line& line, const float* values, float* sums) {
  using enum GroupSize;
  constexpr std::array kernels{correlate_line<3, one>, correlate_line<5, one>,
                               correlate_line<7, one>, correlate_line<3, within_vector>,
                               correlate_line<3, whole_vectors>};
  kernels[variant_of(line)](line, values, sums);
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
