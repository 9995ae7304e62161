// Transforms a band's pixels into Winograd's tiles, and back.
#include "backend/cpu/kernels/winograd_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace residua::cpu::HWY_NAMESPACE {

using winograd::Band;
using winograd::tile_side;

/// Steps through a square's addresses, one line after the other.
struct Walk {
  HWY_INLINE float* next(Index place_in_line) {
    if (place_in_line > 0) return place = opaque(place + along);
    place = line;
    line = opaque(line + between);
    return place;
  }

  float* line;
  Index along, between;
  float* place = nullptr;
};

/// One vector of channels in one phase of a tile.
struct Square {
  Index phase;
  /// `corner` is the first pixel, which may lie outside the image. `down` and `across` are strides.
  float* corner;
  Index down, across;
  float* tile;
};

/// Calls `body(square, inside)` for each square of the band. `inside(row, column)` tells whether a
/// pixel is in the image. Tiles that lie wholly inside get a copy of the code without those tests.
template <Index step, Index before, Index after, class Body>
HWY_INLINE void for_each_square(const Band& band, const Body& body) {
  constexpr Index side = before + step * tile_side + after;
  const Index channels = band.layout.channels;
  const Index line = band.width * channels;
  const auto bits_inside = [](Index first, Index size) {
    return ((1U << std::min<Index>(+side, size - first)) - 1) & ~(first < 0 ? 1U : 0U);
  };
  const unsigned rows = bits_inside(band.first_line - before, band.height);
  float* tile = band.tiles;
  for (Index left = -before; left + before < band.width;
       left += step * tile_side, tile += band.layout.tile) {
    if (left + before + step * tile_side >= band.width) tile = band.last_tile;
    const unsigned columns = bits_inside(left, band.width);
    const auto run = [&](auto whole) RESIDUA_LAMBDA {
      for (Index c = 0; c < channels; c += lanes(Wide())) {
        if (band.cold) fetch_next_tile(tile, band.layout, c);
        unrolled<step * step>([&](auto phase) RESIDUA_LAMBDA {
          // A single tap meets the image's even pixels.
          constexpr Index down = step == 1 ? 0 : (phase / 2 + before + 1) % 2;
          constexpr Index across = step == 1 ? 0 : (phase % 2 + before + 1) % 2;
          float* corner = band.pixels + ((down - before) * line + (left + across) * channels + c);
          body(Square{phase, corner, step * line, step * channels, tile + c},
               [&](Index row, Index column) RESIDUA_LAMBDA {
                 const Index y = row * step + down;
                 const Index x = column * step + across;
                 return y < side && x < side &&
                        (whole ||
                         ((opaque(rows) & 1U << y) != 0 && (opaque(columns) & 1U << x) != 0));
               });
        });
      }
    };
    if ((rows & columns) == (1U << side) - 1) {
      run(std::true_type());
    } else {
      run(std::false_type());
    }
  }
}

template <class Line, Index step, Index before = 0, Index after = 0>
HWY_NOINLINE void pixels_to_tiles(const Band& given) {
  const Band band = given;  // A store could alias the original.
  const Wide d;
  for_each_square<step, before, after>(band, [&](Square square, const auto& inside) RESIDUA_LAMBDA {
    Walk pixels{square.corner, square.down, square.across};
    transform_square<Line>(
        [&](Index row, Index column) RESIDUA_LAMBDA {
          const float* pixel = pixels.next(row);
          return inside(row, column) ? hn::LoadU(d, pixel) : hn::Zero(d);
        },
        [&](Index row, Index column, V value) RESIDUA_LAMBDA {
          const Index place = place_of_phase(square.phase, row, column);
          if (place >= 0) hn::StoreU(value, d, square.tile + place * band.layout.channels);
          square.tile = opaque(square.tile + band.layout.point);
        });
  });
}

template <class Line, Index step>
HWY_NOINLINE void tiles_to_pixels(const Band& given) {
  const Band band = given;
  const Wide d;
  for_each_square<step, 0, 0>(band, [&](Square square, const auto& inside) RESIDUA_LAMBDA {
    Walk points{square.tile, Line::from * band.layout.point, band.layout.point};
    Walk pixels{square.corner, square.across, square.down};
    transform_square<Line>(
        [&](Index row, Index column) RESIDUA_LAMBDA {
          const float* point = points.next(row);
          const Index place = place_of_phase(square.phase, row, column);
          return place < 0 ? hn::Zero(d) : hn::LoadU(d, point + place * band.layout.channels);
        },
        [&](Index row, Index column, V value) RESIDUA_LAMBDA {
          float* pixel = pixels.next(column);
          if (inside(row, column)) hn::StoreU(value, d, pixel);
        });
  });
}

/// Calls `body` with the layout's stride and step as constants.
template <class Body>
HWY_INLINE void with_strides(const winograd::TileLayout& layout, const Body& body) {
  constexpr std::integral_constant<Index, 1> one;
  constexpr std::integral_constant<Index, 2> two;
  if (layout.stride == 1) {
    body(one, one);
  } else if (layout.step == 1) {
    body(two, one);
  } else {
    body(two, two);
  }
}

static void transform_inputs(const Band& band) {
  with_strides(band.layout, [&](auto stride, auto step) RESIDUA_LAMBDA {
    constexpr winograd::Halo halo = winograd::halo_of(stride, step);
    pixels_to_tiles<InputLine<stride>, step, halo.before, halo.after>(band);
  });
}

static void transform_as_outputs(const Band& band) {
  if (band.layout.stride == 1) {
    pixels_to_tiles<TransposedOutputLine<1>, 1>(band);
  } else {
    pixels_to_tiles<TransposedOutputLine<2>, 2>(band);
  }
}

static void restore_outputs(const Band& band) {
  with_strides(band.layout, [&](auto stride, auto step) RESIDUA_LAMBDA {
    tiles_to_pixels<OutputLine<stride>, step>(band);
  });
}

}  // namespace residua::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
