#include "backend/cpu/product.h"
#include "backend/cpu/winograd_plan.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace winograd {
namespace {

/// It transforms a block of bands, multiplies, and transforms back.
class Convolution : Plan {
 public:
  Convolution(const ConvProblem& problem, const Plan& plan, const ConvStreams& streams)
      : Plan(plan),
        at_(streams),
        scratch_(reinterpret_cast<float*>(streams.scratch)),
        filters_(problem, streams.w, filter_floats * size_of(DType::f32), scratch_ + filters_at) {}

  void operator()() const {
    if (makes_result && filters_.needs_packing()) {
      const FilterArgs args{at_.w,    at_.dy.channels,   at_.x.channels, sources.layout.stride,
                            !forward, filters_.floats(), filter_point};
      parallel_for(results.image.c / column_unit,
                   [&](Range pieces) { transform_filters(args, pieces); });
    }
    at_.result.begin(parts);
    if (shared) {
      for_each_block({0, bands()}, 0, [&](const Block& own, Range /*next*/) { run_together(own); });
    } else {
      parallel_parts(parts, [&](Index part) {
        for_each_block(share_of(bands(), part, parts), part,
                       [&](const Block& own, Range next) { run_alone(own, next, part); });
      });
    }
    at_.result.end(parts);
    if (!makes_dw) return;
    const FilterGradientArgs args{scratch_ + gradients_at, results.layout, shared ? 1 : parts,
                                  gradient_floats, at_.dw};
    parallel_for(sources.image.c, [&](Range outputs) { restore_filter_gradients(args, outputs); });
  }

 private:
  /// Some bands, with the memory of their tiles.
  struct Block {
    Range bands;
    float* sources;
    float* results;
    float* gradients;
    bool first;
  };

  /// Some of a block's tiles, and some of the results' columns at one point.
  struct Piece {
    Index point;
    Range tiles, columns;
  };

  [[nodiscard]] const RowSource& input() const { return forward ? at_.x : at_.dy; }

  [[nodiscard]] static Index width_at(const Side& side, Index point) {
    return side.layout.phases_at(point) * side.image.c;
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

  /// `pixels` is the first of `some`, and `tiles` the block's first.
  void transform(void (*kernel)(const Band&), const Side& side, Range some, float* pixels,
                 const Block& own, float* tiles) const {
    for (Index band = some.begin; band < some.end;
         ++band, pixels += side.band_lines() * side.image.w * side.image.c) {
      kernel({pixels, band % side.down * side.band_lines(), side.image.h, side.image.w,
              tiles + (band - own.bands.begin) * side.across * side.layout.tile, side.layout,
              shared});
    }
  }

  void read(const Block& own, Range all, Index part) const {
    float* room = scratch_ + rooms_at + part * room_floats;
    for_each_chunk(all, [&](Range some) {
      const Range pixels = sources.pixels_of(some);
      const Range wanted = sources.pixels_of(some, halo());
      float* first =
          input().rows(wanted, pixels, room) + (pixels.begin - wanted.begin) * sources.image.c;
      transform(transform_inputs, sources, some, first, own, own.sources);
      if (!makes_dw) return;
      const Range of_x = results.pixels_of(some);
      transform(transform_as_outputs, results, some, at_.x.rows(of_x, of_x, room), own,
                own.results);
    });
  }

  void write(const Block& own, Range all, Index part) const {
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
    const bool far = shared ? piece.tiles.begin == 0 : far_filters;
    if (makes_dw) {
      multiply_blocks({from.channels, piece.columns.size(), piece.tiles.size(), source, 1,
                       from.tile, result, to.tile, own.gradients + column, to.tile,
                       !own.first || piece.tiles.begin > 0, false, far},
                      ahead);
    }
    if (!makes_result) return;
    const Index terms = width_at(sources, piece.point);
    multiply_blocks({piece.tiles.size(), piece.columns.size(), terms, source, from.tile, 1,
                     filters_.floats() + piece.point * filter_point + piece.columns.begin * terms,
                     0, result, to.tile, false, far, shared && !makes_dw},
                    ahead);
  }

  /// The multiply-adds for each pair of a source's and a result's channel at one point.
  [[nodiscard]] Index work_in(Index tiles) const {
    return tiles * (makes_dw && makes_result ? 2 : 1);
  }

  [[nodiscard]] Index phases() const {
    return std::max(sources.layout.phases(), results.layout.phases());
  }

  void run_alone(const Block& own, Range next, Index part) const {
    read(own, own.bands, part);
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
    if (makes_result) write(own, own.bands, part);
  }

  void run_together(const Block& own) const {
    const auto bands_of = [&](Index part) {
      const Range share = share_of(own.bands.size(), part, parts);
      return Range{own.bands.begin + share.begin, own.bands.begin + share.end};
    };
    parallel_parts(parts, [&](Index part) { read(own, bands_of(part), part); });
    parallel_parts(parts, [&](Index part) {
      std::optional<Piece> waiting;
      for_each_piece(own, part, [&](const Piece& next) {
        if (waiting) multiply_before(own, *waiting, next);
        waiting = next;
      });
      if (waiting) multiply_before(own, *waiting, {});
    });
    if (makes_result) parallel_parts(parts, [&](Index part) { write(own, bands_of(part), part); });
  }

  /// A part has a run of the points, by their work, and may share the columns of its first and
  /// last. A piece's tiles and filters fit the second cache level.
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
      const Index terms = width_at(sources, point);
      const Index run = forward ? width : round_up(cache / 8 / terms, panel);
      const Index pieces = divide_up(tiles, std::clamp<Index>(cache / 8 / terms, 48, 128));
      for (Index first = columns.begin; first < columns.end; first += run) {
        for (Index piece = 0; piece < pieces; ++piece)
          work(
              {point, share_of(tiles, piece, pieces), {first, std::min(first + run, columns.end)}});
      }
    }
  }

  void multiply_before(const Block& own, const Piece& piece, const Piece& next) const {
    ReadAhead ahead;
    const auto want = [&](const float* start, const TileLayout& layout, Index floats) {
      ahead.add(start + next.tiles.begin * layout.tile + next.point * layout.point,
                floats * size_of(DType::f32), next.tiles.size(), layout.tile * size_of(DType::f32));
    };
    if (next.point != piece.point || next.tiles.begin != piece.tiles.begin)
      want(own.sources, sources.layout, width_at(sources, next.point));
    if (makes_dw) want(own.results + next.columns.begin, results.layout, next.columns.size());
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

OwnConvolution winograd_convolution(const ConvProblem& problem, bool both_gradients) {
  const winograd::Plan plan(problem, both_gradients);
  return {"residua winograd", plan.scratch.bytes(),
          [=](const ConvStreams& streams) -> Kernel {
            return winograd::Convolution(problem, plan, streams);
          },
          1e-4};
}

}  // namespace residua::cpu
