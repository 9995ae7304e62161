// Runs Winograd's convolution, whose transforms winograd.h describes, as winograd_plan.h has cut it
// up. For each block of bands, it transforms the input, runs one matrix product for each point, and
// transforms the results back.
//
// For the weight gradient, x's tiles lie in the results' place. At each point that product must
// therefore run first, before dx's tiles overwrite them.
#include "backend/cpu/product.h"
#include "backend/cpu/winograd_plan.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace winograd {
namespace {

class Convolution : Plan {
 public:
  Convolution(const Plan& plan, const ConvStreams& streams)
      : Plan(plan),
        at_(common.complete(streams)),
        filters_(problem, at_.w, filter_floats * size_of(DType::f32), at_.scratch_at(filters_at)) {}

  void operator()() const {
    if (makes_result && filters_.needs_packing()) prepare_filters();
    if (cooperative) {
      for_each_block({0, bands()}, 0, 0,
                     [&](const Block& own, Range /*next*/) { run_together(own); });
    } else {
      parallel_parts(parts, [&](Index part) {
        at_.sink.begin(part);
        for_each_block(share_of(bands(), part, parts), thread_index(), part,
                       [&](const Block& own, Range next) { run_alone(own, next, part); });
      });
    }
    at_.sink.end(parts);
    if (!makes_dw) return;
    const FilterGradientArgs args{at_.scratch_at(gradients_at[0]), results.layout,
                                  cooperative ? 1 : parts, gradients_at.stride, at_.dw};
    parallel_for(sources.image.c, [&](Range outputs) { restore_filter_gradients(args, outputs); });
  }

 private:
  /// Some bands, with the memory of their tiles. The `first` block overwrites the gradients, and
  /// later ones add to them.
  struct Block {
    Range bands;
    TileOrder order;
    float* sources;
    float* results;
    float* gradients;
    bool first;
  };

  /// The work of one matrix product: some of a block's tiles, and some of the results' columns at
  /// one point. The `first` piece of those columns is the first to meet their filters.
  struct Piece {
    Index point;
    Range tiles, columns;
    bool first;
  };

  [[nodiscard]] const RowSource& input() const { return forward ? at_.x : at_.dy; }
  [[nodiscard]] float* pixel_buffer() const { return at_.scratch_at(pixels_at[thread_index()]); }

  [[nodiscard]] static Index width_at(const Tiling& tiling, Index point) {
    return tiling.layout.phases_at(point) * tiling.image.c;
  }

  void prepare_filters() const {
    const FilterArgs args{common.rounded_filter(at_), problem.y.c, problem.x.c,
                          sources.layout.stride,      !forward,    filters_.floats(),
                          filter_point_stride};
    parallel_for(sources.image.c, [&](Range consumed) {
      transform_filters(args, consumed, {0, results.image.c / column_unit});
    });
  }

  template <class Work>
  void for_each_block(Range all, Index buffers, Index gradients, const Work& work) const {
    const auto from = [&](Index first) { return Range{first, std::min(first + block, all.end)}; };
    for (Range own = from(all.begin); own.size() > 0; own = from(own.end)) {
      work(Block{own, TileOrder(problem, sources, own), at_.scratch_at(sources_at[buffers]),
                 at_.scratch_at(results_at[buffers]), at_.scratch_at(gradients_at[gradients]),
                 own.begin == all.begin},
           from(own.end));
    }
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
      const auto [first, last] = own.order.places_of(band);
      kernel({pixels, band % tiling.down * tiling.band_lines(), tiling.image.h, tiling.image.w,
              tiles + first * tiling.layout.tile, tiles + last * tiling.layout.tile, tiling.layout,
              cooperative});
    }
  }

  void transform_block(const Block& own, Range all) const {
    float* buffer = pixel_buffer();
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
      float* place = at_.sink.place_for(pixels.begin, pixel_buffer());
      transform(restore_outputs, results, some, place, own, own.results);
      at_.sink.store(pixels, {place, results.image.c});
      at_.sink.finish(pixels, part);
    });
  }

  void multiply(const Block& own, const Piece& piece, ReadAhead& ahead) const {
    const TileLayout& from = sources.layout;
    const TileLayout& to = results.layout;
    const Index column = piece.point * to.point + piece.columns.begin;
    const bool writes_dw = makes_dw && own.first && piece.first;
    if (piece.tiles.size() == 0) {
      for (Index row = 0; writes_dw && row < from.channels; ++row)
        std::fill_n(own.gradients + row * to.tile + column, piece.columns.size(), 0.0F);
      return;
    }
    const float* source = own.sources + piece.tiles.begin * from.tile + piece.point * from.point;
    float* result = own.results + piece.tiles.begin * to.tile + column;
    if (makes_dw) {
      multiply_blocks({from.channels, piece.columns.size(), piece.tiles.size(), source, 1,
                       from.tile, result, to.tile, own.gradients + column, to.tile, !writes_dw},
                      ahead);
    }
    if (!makes_result) return;
    const Index depth = width_at(sources, piece.point);
    multiply_blocks(
        {piece.tiles.size(), piece.columns.size(), depth, source, from.tile, 1,
         filters_.floats() + piece.point * filter_point_stride + piece.columns.begin * depth, 0,
         result, to.tile, false, cooperative ? piece.first : cold_filters},
        ahead);
  }

  /// Returns the multiply-adds for each pair of a source's and a result's channel at one point.
  [[nodiscard]] Index work_in(Index tiles) const {
    return tiles * (makes_dw && makes_result ? 2 : 1);
  }

  /// Returns a point's share of a block's multiplications, in tiles of one phase.
  [[nodiscard]] Index weight_of(const Block& own, Index point) const {
    return std::max<Index>(own.order.tiles_at(point).size(), 1) * sources.layout.phases_at(point) *
           results.layout.phases_at(point);
  }

  [[nodiscard]] Index weight_of(const Block& own) const {
    Index total = 0;
    for (Index point = 0; point < points(); ++point) total += weight_of(own, point);
    return total;
  }

  void run_alone(const Block& own, Range next, Index part) const {
    transform_block(own, own.bands);
    ReadAhead ahead;
    if (!in_l3) {
      if (makes_result) at_.sink.read_all_ahead(results.pixels_of(own.bands), ahead);
      input().read_ahead(sources.pixels_of(next, halo()), ahead);
      if (makes_dw) at_.x.read_ahead(results.pixels_of(next), ahead);
    }
    ahead.spread_over(work_in(weight_of(own)) * sources.image.c * results.image.c);
    for (Index point = 0; point < points(); ++point)
      multiply(own, {point, own.order.tiles_at(point), {0, width_at(results, point)}, true}, ahead);
    if (makes_result) restore_block(own, own.bands, part);
  }

  void run_together(const Block& own) const {
    const auto bands_of = [&](Index part) {
      const Range share = share_of(own.bands.size(), part, parts);
      return Range{own.bands.begin + share.begin, own.bands.begin + share.end};
    };
    parallel_parts(parts, [&](Index part) { transform_block(own, bands_of(part)); });
    const Index shares = parts_for(points() * divide_up(results.image.c, panel_width()), 16);
    parallel_parts(shares, [&](Index share) {
      std::optional<Piece> waiting;
      for_each_piece(own, share_of(weight_of(own) * grains, share, shares), [&](const Piece& next) {
        if (waiting) multiply_and_prefetch(own, *waiting, next);
        waiting = next;
      });
      if (waiting) multiply_and_prefetch(own, *waiting, {});
    });
    if (!makes_result) return;
    parallel_parts(parts, [&](Index part) {
      if (own.first) at_.sink.begin(part);
      restore_block(own, bands_of(part), part);
    });
  }

  /// Shares of a cooperative block count this many grains for each unit of weight_of().
  static constexpr Index grains = 64;

  /// Calls `work` with the pieces in a share of a block. A share is a run of points, and may have
  /// only some columns of its first and its last. A piece's tiles and filters fit the L2 cache.
  template <class Work>
  void for_each_piece(const Block& own, Range share, const Work& work) const {
    const Index cache = l2_cache_bytes() / size_of(DType::f32);
    const Index panel = panel_width();
    for (Index point = 0, before = 0; point < points(); ++point) {
      const Index size = grains * weight_of(own, point);
      const Index width = width_at(results, point);
      const auto column_at = [&](Index grain) {
        const Index into = std::clamp<Index>(grain - before, 0, size);
        return std::min((into * divide_up(width, panel) + size / 2) / size * panel, width);
      };
      const Range columns{column_at(share.begin), column_at(share.end)};
      before += size;
      const Range tiles = own.order.tiles_at(point);
      const Index depth = width_at(sources, point);
      const Index run = forward ? width : round_up(cache / 8 / depth, panel);
      const Index pieces = divide_up(std::max<Index>(tiles.size(), 1),
                                     std::clamp<Index>(cache / 8 / depth, 48, 128));
      for (Index first = columns.begin; first < columns.end; first += run) {
        for (Index piece = 0; piece < pieces; ++piece) {
          const Range some = share_of(tiles.size(), piece, pieces);
          work({point,
                {tiles.begin + some.begin, tiles.begin + some.end},
                {first, std::min(first + run, columns.end)},
                piece == 0});
        }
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
  PackedFilter filters_;
};

}  // namespace
}  // namespace winograd

OwnConvolution winograd_convolution(const ConvProblem& problem, bool both_gradients) {
  const winograd::Plan plan(problem, both_gradients);
  return {
      "residua winograd", plan.scratch.bytes(),
      [=](const ConvStreams& streams) -> Kernel { return winograd::Convolution(plan, streams); },
      1e-4};
}

}  // namespace residua::cpu
