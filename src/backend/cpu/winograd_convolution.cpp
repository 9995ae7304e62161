// Schedules Winograd's convolution, whose transforms winograd.h describes. A band is one row of an
// image's tiles. For each block of bands, it transforms the input, runs one matrix product for each
// point, and transforms the results back.
//
// Both gradients are taken as those of the convolution that computes dx from dy. So the "sources"
// are the tiles of x or of dy, and the "results" are those of y or of dx. For the weight gradient,
// x's tiles lie in the results' place. At each point that product must therefore run first, before
// dx's tiles overwrite them.
#include "backend/cpu/own_convolution.h"
#include "backend/cpu/product.h"
#include "backend/cpu/winograd.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace winograd {
namespace {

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

/// How a convolution is cut into blocks of bands, and where its buffers lie in the scratch.
struct Plan {
  Plan(const ConvProblem& problem, bool both_gradients);

  [[nodiscard]] Index bands() const { return sources.image.n * sources.down; }
  [[nodiscard]] Index points() const { return sources.layout.points(); }
  [[nodiscard]] Halo halo() const { return halo_of(sources.layout.stride, sources.layout.step); }

  bool forward, makes_result, makes_dw;
  Tiling sources, results;
  Index parts;
  /// These give the layout of the transformed filters, and the size of one copy of their gradients.
  Index filter_point_stride, filter_floats, gradient_floats;
  /// If the filters fit the L2 cache, each thread works through small blocks alone. Otherwise all
  /// threads cooperate on each stage of a large block, and each multiplies by its share of the
  /// filters.
  bool cooperative = false;
  /// The filters do not stay in the L2 cache beside the tiles, so the product prefetches them.
  bool cold_filters = false;
  /// A block's bands are multiplied together, and a chunk's are transformed together.
  Index block = 0, chunk = 0;
  Index buffer_floats = 0;
  Index buffers_at = 0, sources_at = 0, results_at = 0, filters_at = 0, gradients_at = 0;
  ScratchPlan scratch;
};

Plan::Plan(const ConvProblem& problem, bool both_gradients)
    : forward(problem.direction == op::ConvDirection::forward),
      makes_result(problem.direction != op::ConvDirection::weight_gradient || both_gradients),
      makes_dw(problem.direction == op::ConvDirection::weight_gradient || both_gradients),
      sources(problem, forward),
      results(problem, !forward),
      parts(thread_count()),
      filter_point_stride(ScratchPlan::padded(sources.layout.stride * sources.layout.stride *
                                              problem.x.c * problem.y.c)),
      filter_floats(makes_result ? points() * filter_point_stride : 0),
      gradient_floats(makes_dw ? problem.y.c * results.layout.tile : 0) {
  const Index cache = l2_cache_bytes() / size_of(DType::f32);
  const Index resident = (makes_result && makes_dw ? 2 : 1) * problem.x.c * problem.y.c *
                         std::max(sources.layout.phases(), results.layout.phases());
  cooperative = resident > cache * 2 / 3;
  cold_filters = resident > cache / 4;
  // In place, a point's results overwrite the previous point's sources, which are still in the
  // cache.
  const bool in_place = !cooperative && !makes_dw && sources.layout.point == results.layout.point;
  const Index band = sources.across * (sources.layout.tile + (in_place ? 0 : results.layout.tile));
  // A block must pay for a pass over the filters.
  const Index budget = cooperative ? std::max(parts << 20, divide_up(128, sources.across) * band)
                                   : std::min(cache / 8 + resident, cache * 2 / 5);
  // A team is the threads that work on one block.
  const Index teams = cooperative ? 1 : parts;
  const Index own = divide_up(bands(), teams);
  block = divide_up(own, divide_up(own, std::max(budget / band, cooperative ? parts : 1)));

  const auto floats_in = [](const Tiling& tiling, Index count, Index halo) {
    return (count * tiling.band_lines() + halo) * tiling.image.w * tiling.image.c;
  };
  chunk = std::clamp<Index>(
      cache / 8 / std::max(floats_in(sources, 1, 0), floats_in(results, 1, 0)), 1, sources.down);
  buffer_floats =
      ScratchPlan::padded(std::max(floats_in(sources, chunk, 2), floats_in(results, chunk, 0)));
  buffers_at = scratch.take(parts * buffer_floats);
  const Index tiles = teams * block * sources.across;
  results_at = scratch.take(tiles * results.layout.tile);
  sources_at =
      in_place ? results_at + results.layout.point : scratch.take(tiles * sources.layout.tile);
  filters_at = scratch.take(problem.cache == nullptr ? filter_floats : 0);
  gradients_at = scratch.take(teams * gradient_floats);
}

class Convolution : Plan {
 public:
  Convolution(const ConvProblem& problem, const Plan& plan, const ConvStreams& streams)
      : Plan(plan),
        at_(streams),
        scratch_(reinterpret_cast<float*>(streams.scratch)),
        filters_(problem, streams.w, filter_floats * size_of(DType::f32), scratch_ + filters_at) {}

  void operator()() const {
    if (makes_result && filters_.needs_packing()) {
      const FilterArgs args{at_.w,    at_.dy.channels,   at_.x.channels,     sources.layout.stride,
                            !forward, filters_.floats(), filter_point_stride};
      parallel_for(results.image.c / column_unit,
                   [&](Range pieces) { transform_filters(args, pieces); });
    }
    at_.result.begin(parts);
    if (cooperative) {
      for_each_block({0, bands()}, 0, [&](const Block& own, Range /*next*/) { run_together(own); });
    } else {
      parallel_parts(parts, [&](Index part) {
        for_each_block(share_of(bands(), part, parts), part,
                       [&](const Block& own, Range next) { run_alone(own, next, part); });
      });
    }
    at_.result.end(parts);
    if (!makes_dw) return;
    const FilterGradientArgs args{scratch_ + gradients_at, results.layout, cooperative ? 1 : parts,
                                  gradient_floats, at_.dw};
    parallel_for(sources.image.c, [&](Range outputs) { restore_filter_gradients(args, outputs); });
  }

 private:
  /// Some bands, with the memory of their tiles. A team's `first` block overwrites its gradients,
  /// and later ones add to them.
  struct Block {
    Range bands;
    float* sources;
    float* results;
    float* gradients;
    bool first;
  };

  /// The work of one matrix product: some of a block's tiles, and some of the results' columns at
  /// one point.
  struct Piece {
    Index point;
    Range tiles, columns;
  };

  [[nodiscard]] const RowSource& input() const { return forward ? at_.x : at_.dy; }

  [[nodiscard]] static Index width_at(const Tiling& tiling, Index point) {
    return tiling.layout.phases_at(point) * tiling.image.c;
  }

  template <class Work>
  void for_each_block(Range all, Index team, const Work& work) const {
    const auto from = [&](Index first) { return Range{first, std::min(first + block, all.end)}; };
    const Index tiles_before = team * block * sources.across;
    Block own{from(all.begin), scratch_ + sources_at + tiles_before * sources.layout.tile,
              scratch_ + results_at + tiles_before * results.layout.tile,
              scratch_ + gradients_at + team * gradient_floats, true};
    for (; own.bands.size() > 0; own.bands = from(own.bands.end), own.first = false)
      work(own, from(own.bands.end));
  }

  /// Calls `work` with a few bands of one image at a time.
  template <class Work>
  void for_each_chunk(Range all, const Work& work) const {
    for (Index first = all.begin; first < all.end;) {
      const Index end = std::min({all.end, first + chunk, round_up(first + 1, sources.down)});
      work(Range{first, end});
      first = end;
    }
  }

  /// Runs a transform on `some` of a block's bands. `pixels` is their first pixel, and `tiles` is
  /// the block's first tile.
  void transform(void (*kernel)(const Band&), const Tiling& tiling, Range some, float* pixels,
                 const Block& own, float* tiles) const {
    for (Index band = some.begin; band < some.end;
         ++band, pixels += tiling.band_lines() * tiling.image.w * tiling.image.c) {
      kernel({pixels, band % tiling.down * tiling.band_lines(), tiling.image.h, tiling.image.w,
              tiles + (band - own.bands.begin) * tiling.across * tiling.layout.tile, tiling.layout,
              cooperative});
    }
  }

  void transform_block(const Block& own, Range all, Index part) const {
    float* buffer = scratch_ + buffers_at + part * buffer_floats;
    for_each_chunk(all, [&](Range some) {
      const Range pixels = sources.pixels_of(some);
      const Range wanted = sources.pixels_of(some, halo());
      float* first =
          input().rows(wanted, pixels, buffer) + (pixels.begin - wanted.begin) * sources.image.c;
      transform(transform_inputs, sources, some, first, own, own.sources);
      if (!makes_dw) return;
      const Range of_x = results.pixels_of(some);
      transform(transform_as_outputs, results, some, at_.x.rows(of_x, of_x, buffer), own,
                own.results);
    });
  }

  void restore_block(const Block& own, Range all, Index part) const {
    for_each_chunk(all, [&](Range some) {
      const Range pixels = results.pixels_of(some);
      transform(restore_outputs, results, some, at_.result.values + pixels.begin * results.image.c,
                own, own.results);
      at_.result.finish(pixels, part);
    });
  }

  void multiply(const Block& own, const Piece& piece, ReadAhead& ahead) const {
    const TileLayout& from = sources.layout;
    const TileLayout& to = results.layout;
    const Index column = piece.point * to.point + piece.columns.begin;
    const float* source = own.sources + piece.tiles.begin * from.tile + piece.point * from.point;
    float* result = own.results + piece.tiles.begin * to.tile + column;
    const bool cold = cooperative ? piece.tiles.begin == 0 : cold_filters;
    if (makes_dw) {
      multiply_blocks({from.channels, piece.columns.size(), piece.tiles.size(), source, 1,
                       from.tile, result, to.tile, own.gradients + column, to.tile,
                       !own.first || piece.tiles.begin > 0, false, cold},
                      ahead);
    }
    if (!makes_result) return;
    const Index depth = width_at(sources, piece.point);
    multiply_blocks(
        {piece.tiles.size(), piece.columns.size(), depth, source, from.tile, 1,
         filters_.floats() + piece.point * filter_point_stride + piece.columns.begin * depth, 0,
         result, to.tile, false, cold, cooperative && !makes_dw},
        ahead);
  }

  /// Returns the multiply-adds for each pair of a source's and a result's channel at one point.
  [[nodiscard]] Index work_in(Index tiles) const {
    return tiles * (makes_dw && makes_result ? 2 : 1);
  }

  [[nodiscard]] Index phases() const {
    return std::max(sources.layout.phases(), results.layout.phases());
  }

  void run_alone(const Block& own, Range next, Index part) const {
    transform_block(own, own.bands, part);
    ReadAhead ahead;
    if (makes_result) {
      const Range pixels = results.pixels_of(own.bands);
      ahead.add(at_.result.values + pixels.begin * results.image.c,
                pixels.size() * results.image.c * size_of(DType::f32));
      at_.result.read_ahead(pixels, ahead);
    }
    input().read_ahead(sources.pixels_of(next, halo()), ahead);
    if (makes_dw) at_.x.read_ahead(results.pixels_of(next), ahead);
    const Index tiles = own.bands.size() * sources.across;
    ahead.spread_over(work_in(tiles) * phases() * sources.image.c * results.image.c);
    for (Index point = 0; point < points(); ++point)
      multiply(own, {point, {0, tiles}, {0, width_at(results, point)}}, ahead);
    if (makes_result) restore_block(own, own.bands, part);
  }

  void run_together(const Block& own) const {
    const auto bands_of = [&](Index part) {
      const Range share = share_of(own.bands.size(), part, parts);
      return Range{own.bands.begin + share.begin, own.bands.begin + share.end};
    };
    parallel_parts(parts, [&](Index part) { transform_block(own, bands_of(part), part); });
    parallel_parts(parts, [&](Index part) {
      std::optional<Piece> waiting;
      for_each_piece(own, part, [&](const Piece& next) {
        if (waiting) multiply_and_prefetch(own, *waiting, next);
        waiting = next;
      });
      if (waiting) multiply_and_prefetch(own, *waiting, {});
    });
    if (makes_result)
      parallel_parts(parts, [&](Index part) { restore_block(own, bands_of(part), part); });
  }

  /// Calls `work` with one thread's pieces of a block. Threads get equal work, as a run of points,
  /// so they may split the columns of a run's first and last point. A piece's tiles and filters fit
  /// the L2 cache.
  template <class Work>
  void for_each_piece(const Block& own, Index part, const Work& work) const {
    constexpr Index grains = 64;
    const Range share = share_of(phases() * grains, part, parts);
    const Index tiles = own.bands.size() * sources.across;
    const Index cache = l2_cache_bytes() / size_of(DType::f32);
    const Index panel = panel_width();
    for (Index point = 0, before = 0; point < points(); ++point) {
      const Index size = grains * sources.layout.phases_at(point) * results.layout.phases_at(point);
      const Index width = width_at(results, point);
      const auto column_at = [&](Index grain) {
        const Index into = std::clamp<Index>(grain - before, 0, size);
        return std::min(into * divide_up(width, panel) / size * panel, width);
      };
      const Range columns{column_at(share.begin), column_at(share.end)};
      before += size;
      const Index depth = width_at(sources, point);
      const Index run = forward ? width : round_up(cache / 8 / depth, panel);
      const Index pieces = divide_up(tiles, std::clamp<Index>(cache / 8 / depth, 48, 128));
      for (Index first = columns.begin; first < columns.end; first += run) {
        for (Index piece = 0; piece < pieces; ++piece)
          work(
              {point, share_of(tiles, piece, pieces), {first, std::min(first + run, columns.end)}});
      }
    }
  }

  void multiply_and_prefetch(const Block& own, const Piece& piece, const Piece& next) const {
    ReadAhead ahead;
    const auto queue = [&](const float* start, const TileLayout& layout, Index floats) {
      ahead.add(start + next.tiles.begin * layout.tile + next.point * layout.point,
                floats * size_of(DType::f32), next.tiles.size(), layout.tile * size_of(DType::f32));
    };
    if (next.point != piece.point || next.tiles.begin != piece.tiles.begin)
      queue(own.sources, sources.layout, width_at(sources, next.point));
    if (makes_dw) queue(own.results + next.columns.begin, results.layout, next.columns.size());
    ahead.spread_over(work_in(piece.tiles.size()) * piece.columns.size() *
                      width_at(sources, piece.point));
    multiply(own, piece, ahead);
  }

  ConvStreams at_;
  float* scratch_;
  PackedFilter filters_;
};

}  // namespace
}  // namespace winograd

bool suits_winograd(const ConvProblem& problem) {
  const Shape x = problem.x;
  const Shape y = problem.y;
  const bool strided = problem.window == square_window(3, 2, 1);
  if ((!strided && problem.window != square_window(3, 1, 1)) || x.c % column_unit != 0 ||
      y.c % column_unit != 0)
    return false;
  const winograd::Tiling tiling(problem, true);
  const Index tiles = y.n * tiling.down * tiling.across;
  // Tiles that hang over the image's edge are wasted work, and wide filters take many tiles to pay
  // for their transform.
  const Index unless_cached = problem.cache == nullptr ? std::min(x.c, y.c) / 8 : 0;
  const Index least_for_filters = strided ? y.c : unless_cached;
  return y.n * tiling.down >= thread_count() &&
         tiles * tiling.layout.phases() * 5 <= y.rows() * 9 * (strided ? 4 : 3) &&
         tiles >= std::max<Index>(16, least_for_filters);
}

bool suits_winograd_for_both_gradients(const ConvProblem& problem) {
  return winograd::Plan(problem, true).cooperative == winograd::Plan(problem, false).cooperative;
}

OwnConvolution winograd_convolution(const ConvProblem& problem, bool both_gradients) {
  const winograd::Plan plan(problem, both_gradients);
  return {"residua winograd", plan.scratch.bytes(),
          [=](const ConvStreams& streams) -> Kernel {
            return winograd::Convolution(problem, plan, streams);
          },
          1e-4};
}

}  // namespace residua::cpu
