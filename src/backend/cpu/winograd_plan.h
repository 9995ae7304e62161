// How Winograd's convolution is cut into blocks. A band is one row of an image's tiles.
//
// Both gradients are taken as those of the convolution that computes dx from dy. So the "sources"
// are the tiles of x or of dy, and the "results" are those of y or of dx.
#pragma once

#include "backend/cpu/own_convolution.h"
#include "backend/cpu/winograd.h"

namespace residua::cpu::winograd {

/// Divides x or y into bands of tiles, which are numbered through the batch.
struct Tiling {
  Tiling(const ConvProblem& problem, bool of_x)
      : image(of_x ? problem.x : problem.y),
        layout(image.c, problem.window.vertical.stride, of_x),
        down(divide_up(problem.y.h, tile_side)),
        across(divide_up(problem.y.w, tile_side)) {}

  [[nodiscard]] Index band_lines() const { return tile_side * layout.step; }
  /// Returns the pixels of the bands, and of those lines of the halo that are in the same image.
  [[nodiscard]] Range pixels_of(Range bands, Halo halo = {}) const {
    if (bands.size() <= 0) return {};
    const Index last = bands.end - 1;
    const Index top = std::max<Index>(bands.begin % down * band_lines() - halo.before, 0);
    const Index bottom = std::min((last % down + 1) * band_lines() + halo.after, image.h);
    return {(bands.begin / down * image.h + top) * image.w,
            (last / down * image.h + bottom) * image.w};
  }

  Shape image;
  TileLayout layout;
  /// An image has this many tiles in each direction.
  Index down, across;
};

/// The order of a block's tiles in memory.
///
/// The point at infinity, which is the last in each direction, serves only a tile's last pixel. A
/// tile that hangs over the image's edge has none, and so skips a row or a column of points. In the
/// order below, the tiles that any point serves follow each other:
///
///   over the right edge only | over neither | over the bottom edge only | over both
class TileOrder {
 public:
  TileOrder(const ConvProblem& problem, const Tiling& tiling, Range bands);

  struct Places {
    Index first, last;
  };
  /// Returns the places of a band's first and last tile. All but the last follow the first.
  [[nodiscard]] Places places_of(Index band) const;
  [[nodiscard]] Range tiles_at(Index point) const;

 private:
  /// Counts the block's bands before `band` that hang over the bottom edge.
  [[nodiscard]] Index low_bands_before(Index band) const;

  Index first_band_, down_, points_across_;
  bool over_bottom_;
  /// A band has so many tiles that hang over the right edge, which is 0 or 1, and so many others.
  Index right_, inner_;
  /// These are the ends of the four kinds of tile.
  std::array<Index, 4> ends_{};
};

/// The sizes of a convolution's blocks, and the places of its buffers in the scratch.
struct Plan {
  Plan(const ConvProblem& conv, bool both_gradients);

  [[nodiscard]] Index bands() const { return sources.image.n * sources.down; }
  [[nodiscard]] Index points() const { return sources.layout.points(); }
  [[nodiscard]] Halo halo() const { return halo_of(sources.layout.stride, sources.layout.step); }

  ConvProblem problem;
  bool forward, makes_result, makes_dw;
  Tiling sources, results;
  /// The blocks lie in the L3 cache, and the hardware's prefetcher streams them. That is faster
  /// where the L2 cache is small. AMD's Zen 2 and 3 are such, and there sharing tiles between
  /// distant cores is slow too.
  bool in_l3;
  /// These give the layout of the transformed filters.
  Index filter_point_stride, filter_floats;
  /// If the filters fit the L2 cache or can be streamed, each thread works through blocks
  /// alone. Otherwise all threads cooperate on each stage of a large block, and each multiplies by
  /// its share of the filters.
  bool cooperative = false;
  /// The filters do not stay in the L2 cache beside the tiles, so the product prefetches them.
  bool cold_filters = false;
  /// The bands, or a cooperative block's, are divided into this many parts.
  Index parts = 0;
  /// A block's bands are multiplied together, and a chunk's are transformed together.
  Index block = 0, chunk = 0;

  ScratchPlan scratch;
  CommonScratch common;
  Index filters_at = 0;
  /// Each thread has a chunk's pixels. Unless they cooperate, each also has a block's tiles, and
  /// each part a copy of the filters' gradients.
  ScratchBuffers pixels_at, sources_at, results_at, gradients_at;
};

}  // namespace residua::cpu::winograd
