#include "backend/cpu/own_convolution.h"
#include "backend/cpu/product.h"
#include "backend/cpu/winograd.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

using winograd::points;
using winograd::tile_side;
using winograd::TileLayout;

Index bands_in(Shape shape) { return shape.n * divide_up(shape.h, tile_side); }

/// It works through bands of tiles: transforms a block of them, multiplies, and transforms back. If
/// the transformed filters fit the second cache level, each thread does all that to small blocks of
/// its own. Otherwise the blocks are large, and the threads share each step.
///
/// The "sources" are the tiles of x, or of dy for the data gradient. The "results" are those of the
/// result, or of dy for the weight gradient.
class Winograd {
 public:
  explicit Winograd(const ConvProblem& problem)
      : problem_(problem),
        makes_dx_(problem.direction == op::ConvDirection::data_gradient),
        makes_dw_(problem.direction == op::ConvDirection::weight_gradient),
        image_(problem.x),
        down_(divide_up(image_.h, tile_side)),
        across_(divide_up(image_.w, tile_side)),
        sources_(makes_dx_ ? problem.y.c : problem.x.c),
        results_(makes_dx_ ? problem.x.c : problem.y.c),
        parts_(thread_count()),
        filter_point_(ScratchPlan::padded(sources_.channels * results_.channels)),
        filter_floats_(makes_dw_ ? results_.channels * sources_.tile : points * filter_point_),
        shared_(filter_floats_ * size_of(DType::f32) > second_cache_bytes() / 2) {
    const Index band_bytes = across_ * (sources_.tile + results_.tile) * size_of(DType::f32);
    const Index room =
        shared_ ? (parts_ * 12) << 20 : second_cache_bytes() * (makes_dw_ ? 4 : 3) / 10;
    const Index bands = divide_up(bands_in(image_), shared_ ? 1 : parts_);
    block_ = divide_up(bands, divide_up(bands, std::max(room / band_bytes, shared_ ? parts_ : 1)));
    const Index line = image_.w * std::max(sources_.channels, results_.channels);
    chunk_ = std::clamp<Index>(second_cache_bytes() / 8 / (tile_side * line * size_of(DType::f32)),
                               1, down_);
    const Index teams = shared_ ? 1 : parts_;
    room_floats_ = ScratchPlan::padded((chunk_ * tile_side + 2) * line);
    rooms_at_ = plan_.take(parts_ * room_floats_);
    sources_at_ = plan_.take(teams * block_ * across_ * sources_.tile);
    results_at_ = plan_.take(teams * block_ * across_ * results_.tile);
    filters_at_ =
        plan_.take(problem.cache != nullptr ? 0 : (makes_dw_ ? teams : 1) * filter_floats_);
  }

  [[nodiscard]] Index scratch_bytes() const { return plan_.bytes(); }

  [[nodiscard]] Kernel bind(const ConvStreams& streams) const {
    Winograd bound = *this;
    bound.at_ = streams;
    bound.scratch_ = reinterpret_cast<float*>(streams.scratch);
    bound.filters_ = PackedFilter(problem_, streams.w, filter_floats_ * size_of(DType::f32),
                                  bound.scratch_ + filters_at_);
    return [bound] { bound.run(); };
  }

 private:
  /// Some bands, with the memory of their tiles and filters.
  struct Block {
    Range bands;
    float* sources;
    float* results;
    float* filters;
    bool first;
  };

  [[nodiscard]] const RowSource& input() const { return makes_dx_ ? at_.dy : at_.x; }

  void run() const {
    if (!makes_dw_ && filters_.needs_packing()) {
      const winograd::FilterArgs args{at_.w,     problem_.y.c,      problem_.x.c,
                                      makes_dx_, filters_.floats(), filter_point_};
      parallel_for(results_.channels / column_unit,
                   [&](Range pieces) { winograd::transform_filters(args, pieces); });
    }
    at_.result.begin(parts_);
    if (shared_) {
      for_each_block({0, bands_in(image_)}, 0,
                     [&](const Block& block, Range /*next*/) { run_together(block); });
    } else {
      parallel_parts(parts_, [&](Index part) {
        for_each_block(share_of(bands_in(image_), part, parts_), part,
                       [&](const Block& block, Range next) { run_alone(block, next, part); });
      });
    }
    at_.result.end(parts_);
    if (!makes_dw_) return;
    const winograd::FilterGradientArgs args{filters_.floats(), sources_, shared_ ? 1 : parts_,
                                            filter_floats_, at_.dw};
    parallel_for(results_.channels,
                 [&](Range outputs) { winograd::restore_filter_gradients(args, outputs); });
  }

  template <class Work>
  void for_each_block(Range bands, Index team, const Work& work) const {
    const auto from = [&](Index first) {
      return Range{first, std::min(first + block_, bands.end)};
    };
    const Index tiles_before = team * block_ * across_;
    Block block{from(bands.begin), scratch_ + sources_at_ + tiles_before * sources_.tile,
                scratch_ + results_at_ + tiles_before * results_.tile,
                filters_.floats() + (makes_dw_ ? team * filter_floats_ : 0), true};
    for (; block.bands.size() > 0; block.bands = from(block.bands.end), block.first = false)
      work(block, from(block.bands.end));
  }

  /// Of the bands, and of `halo` more lines each way that are in the same image.
  [[nodiscard]] Range pixels_of(Range bands, Index halo = 0) const {
    if (bands.size() <= 0) return {};
    const Index last = bands.end - 1;
    return {(bands.begin / down_ * image_.h +
             std::max<Index>(bands.begin % down_ * tile_side - halo, 0)) *
                image_.w,
            (last / down_ * image_.h + std::min((last % down_ + 1) * tile_side + halo, image_.h)) *
                image_.w};
  }

  /// Calls `work` with a few bands of one image at a time.
  template <class Work>
  void for_each_chunk(Range bands, const Work& work) const {
    for (Index first = bands.begin; first < bands.end;) {
      const Index end = std::min({bands.end, first + chunk_, round_up(first + 1, down_)});
      work(Range{first, end});
      first = end;
    }
  }

  /// `pixels` is the chunk's first, and `tiles` the block's first.
  void transform(void (*kernel)(const winograd::Band&), Range chunk, float* pixels,
                 const Block& block, float* tiles, const TileLayout& layout) const {
    for (Index band = chunk.begin; band < chunk.end;
         ++band, pixels += tile_side * image_.w * layout.channels) {
      kernel({pixels, band % down_ * tile_side, image_.h, image_.w,
              tiles + (band - block.bands.begin) * across_ * layout.tile, layout, shared_});
    }
  }

  void read(const Block& block, Range bands, Index part) const {
    float* room = scratch_ + rooms_at_ + part * room_floats_;
    for_each_chunk(bands, [&](Range chunk) {
      const Range own = pixels_of(chunk);
      const Range wanted = pixels_of(chunk, 1);
      float* first =
          input().rows(wanted, own, room) + (own.begin - wanted.begin) * sources_.channels;
      transform(winograd::transform_inputs, chunk, first, block, block.sources, sources_);
      if (makes_dw_)
        transform(winograd::transform_output_gradients, chunk, at_.dy.rows(own, own, room), block,
                  block.results, results_);
    });
  }

  void write(const Block& block, Range bands, Index part) const {
    if (makes_dw_) return;
    for_each_chunk(bands, [&](Range chunk) {
      const Range pixels = pixels_of(chunk);
      transform(winograd::restore_outputs, chunk,
                at_.result.values + pixels.begin * results_.channels, block, block.results,
                results_);
      at_.result.finish(pixels, part);
    });
  }

  /// Of some of the block's tiles, from one point on.
  [[nodiscard]] Product product(const Block& block, Range tiles, Index point, Index count) const {
    const float* sources = block.sources + tiles.begin * sources_.tile + point * sources_.point;
    float* results = block.results + tiles.begin * results_.tile + point * results_.point;
    if (makes_dw_) {
      return {results_.channels,
              sources_.channels,
              tiles.size(),
              results,
              1,
              results_.tile,
              sources,
              sources_.tile,
              block.filters + point * sources_.point,
              sources_.tile,
              !block.first || tiles.begin > 0,
              false,
              shared_ && tiles.begin == 0,
              count,
              results_.point,
              sources_.point,
              sources_.point};
    }
    return {tiles.size(),
            results_.channels,
            sources_.channels,
            sources,
            sources_.tile,
            1,
            block.filters + point * filter_point_,
            0,
            results,
            results_.tile,
            false,
            (shared_ && tiles.begin == 0) || filter_floats_ * 8 > second_cache_bytes(),
            shared_,
            count,
            sources_.point,
            filter_point_,
            results_.point};
  }

  void run_alone(const Block& block, Range next, Index part) const {
    read(block, block.bands, part);
    ReadAhead ahead;
    if (makes_dw_) {
      at_.dy.read_ahead(pixels_of(next), ahead);
    } else {
      const Range pixels = pixels_of(block.bands);
      ahead.add(at_.result.values + pixels.begin * results_.channels,
                pixels.size() * results_.channels * size_of(DType::f32));
      at_.result.read_ahead(pixels, ahead);
    }
    input().read_ahead(pixels_of(next, 1), ahead);
    const Product all = product(block, {0, block.bands.size() * across_}, 0, points);
    ahead.spread_over(all.work());
    multiply_blocks(all, ahead);
    write(block, block.bands, part);
  }

  void run_together(const Block& block) const {
    const auto bands_of = [&](Index part) {
      const Range share = share_of(block.bands.size(), part, parts_);
      return Range{block.bands.begin + share.begin, block.bands.begin + share.end};
    };
    parallel_parts(parts_, [&](Index part) { read(block, bands_of(part), part); });
    // More threads than points share each point's columns too.
    const Index columns = makes_dw_ ? sources_.channels : results_.channels;
    const Index panels = divide_up(columns, panel_width());
    parallel_for(points * panels, [&, width = panel_width()](Range own) {
      for (Index point = own.begin / panels; point * panels < own.end; ++point) {
        const Range range{std::max<Index>(own.begin - point * panels, 0) * width,
                          std::min((own.end - point * panels) * width, columns)};
        multiply_point(block, point, range);
      }
    });
    if (!makes_dw_) parallel_parts(parts_, [&](Index part) { write(block, bands_of(part), part); });
  }

  void multiply_point(const Block& block, Index point, Range columns) const {
    const Index tiles = block.bands.size() * across_;
    const Index pieces = divide_up(tiles, 128);
    for (Index piece = 0; piece < pieces; ++piece) {
      Product own = product(block, share_of(tiles, piece, pieces), point, 1);
      own.columns = columns.size();
      own.b += columns.begin * (makes_dw_ ? 1 : own.terms);
      own.c += columns.begin;
      const Range next = share_of(tiles, (piece + 1) % pieces, pieces);
      const Index next_point = std::min(point + (piece + 1) / pieces, points - 1);
      ReadAhead ahead;
      const auto want = [&](const float* start, const TileLayout& layout) {
        ahead.add(start + next.begin * layout.tile + next_point * layout.point,
                  layout.channels * size_of(DType::f32), next.size(),
                  layout.tile * size_of(DType::f32));
      };
      want(block.sources, sources_);
      if (makes_dw_) want(block.results, results_);
      ahead.spread_over(own.work());
      multiply_blocks(own, ahead);
    }
  }

  ConvProblem problem_;
  bool makes_dx_, makes_dw_;
  Shape image_;
  /// Tiles in an image.
  Index down_, across_;
  TileLayout sources_, results_;
  Index parts_;
  Index filter_point_, filter_floats_;
  bool shared_;
  /// In bands.
  Index block_ = 0, chunk_ = 0;
  ScratchPlan plan_;
  Index room_floats_ = 0, rooms_at_ = 0, sources_at_ = 0, results_at_ = 0, filters_at_ = 0;
  ConvStreams at_;
  float* scratch_ = nullptr;
  /// Transformed, or their transformed gradients.
  PackedFilter filters_;
};

}  // namespace

bool suits_winograd(const ConvProblem& problem) {
  const Shape x = problem.x;
  if (problem.window != square_window(3, 1, 1) || x.c % column_unit != 0 ||
      problem.y.c % column_unit != 0)
    return false;
  const Index tiles = bands_in(x) * divide_up(x.w, tile_side);
  // Tiles that hang over the image are wasted, and wide filters take many tiles to pay for their
  // transform.
  return bands_in(x) >= thread_count() && tiles * points * 5 <= x.rows() * 9 * 3 &&
         tiles >=
             std::max<Index>(16, problem.cache == nullptr ? std::min(x.c, problem.y.c) / 8 : 0);
}

OwnConvolution winograd_convolution(const ConvProblem& problem) {
  const Winograd tiled(problem);
  return {"residua winograd", tiled.scratch_bytes(),
          [tiled](const ConvStreams& streams) { return tiled.bind(streams); }, 1e-4};
}

}  // namespace residua::cpu
