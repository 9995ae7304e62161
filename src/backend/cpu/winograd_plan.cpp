#include "backend/cpu/winograd_plan.h"

#include "backend/cpu/product.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace winograd {
namespace {

/// So many tiles pay for reading the filters from the L3 cache.
constexpr Index streamed_tiles = 48;
/// A block in the L3 cache takes about half of one core's share of it.
constexpr Index streamed_block_floats = 1 << 19;

/// Tells whether the filters are few enough, and the tiles many enough, for each thread to read all
/// filters from the L3 cache.
bool can_stream_filters(const Plan& plan) {
  const Index filters = plan.problem.x.c * plan.problem.y.c *
                        std::max(plan.sources.layout.phases(), plan.results.layout.phases());
  // The filters' gradients are written too, and each part has a copy of them.
  const Index weight = plan.makes_dw ? 4 : 1;
  return weight * filters <= 2'400'000 &&
         plan.bands() * plan.sources.across >= weight * 2 * streamed_tiles * thread_count();
}

}  // namespace

TileOrder::TileOrder(const ConvProblem& problem, const Tiling& tiling, Range bands)
    : first_band_(bands.begin),
      down_(tiling.down),
      points_across_(tiling.layout.stride == 1 ? 6 : 5),
      over_bottom_(problem.y.h % tile_side != 0),
      right_(problem.y.w % tile_side != 0 ? 1 : 0),
      inner_(tiling.across - right_) {
  const Index low = low_bands_before(bands.end);
  ends_[0] = (bands.size() - low) * right_;
  ends_[1] = (bands.size() - low) * tiling.across;
  ends_[2] = ends_[1] + low * inner_;
  ends_[3] = bands.size() * tiling.across;
}

Index TileOrder::low_bands_before(Index band) const {
  return over_bottom_ ? band / down_ - first_band_ / down_ : 0;
}

TileOrder::Places TileOrder::places_of(Index band) const {
  const bool is_low = over_bottom_ && (band + 1) % down_ == 0;
  const Index before =
      is_low ? low_bands_before(band) : band - first_band_ - low_bands_before(band);
  const Index first = ends_[is_low ? 1 : 0] + before * inner_;
  return {first, right_ == 0 ? first + inner_ - 1 : (is_low ? ends_[2] : 0) + before};
}

Range TileOrder::tiles_at(Index point) const {
  const bool last_column = point % points_across_ == points_across_ - 1;
  const bool last_row = point / points_across_ == points_across_ - 1;
  return {last_column ? ends_[0] : 0, last_row ? ends_[1] : ends_[last_column ? 2 : 3]};
}

Plan::Plan(const ConvProblem& conv, bool both_gradients)
    : problem(conv),
      forward(conv.direction == op::ConvDirection::forward),
      makes_result(conv.direction != op::ConvDirection::weight_gradient || both_gradients),
      makes_dw(conv.direction == op::ConvDirection::weight_gradient || both_gradients),
      sources(conv, forward),
      results(conv, !forward),
      in_l3(l2_cache_bytes() <= 512 << 10),
      filter_point_stride(
          ScratchPlan::padded(sources.layout.stride * sources.layout.stride * conv.x.c * conv.y.c)),
      filter_floats(makes_result ? points() * filter_point_stride : 0) {
  const Index threads = thread_count();
  const Index cache = l2_cache_bytes() / size_of(DType::f32);
  const Index resident = (makes_result && makes_dw ? 2 : 1) * conv.x.c * conv.y.c *
                         std::max(sources.layout.phases(), results.layout.phases());
  cooperative = resident > cache * 2 / 3 && !(in_l3 && can_stream_filters(*this));
  cold_filters = resident > cache / 4;
  // In place, a point's results overwrite the previous point's sources, which are still in the
  // cache.
  const bool in_place = !cooperative && !makes_dw && sources.layout.point == results.layout.point;
  const Index band = sources.across * (sources.layout.tile + (in_place ? 0 : results.layout.tile));
  // A block must pay for a pass over the filters.
  if (cooperative) {
    const Index most = std::max({(threads << 20) / band, divide_up(128, sources.across), threads});
    block = divide_up(bands(), divide_up(bands(), most));
    parts = parts_for(block, 2);
  } else {
    const Index room =
        in_l3 ? streamed_block_floats : std::min(cache / 8 + resident, cache * 2 / 5);
    const Index most = std::max(room / band, in_l3 ? divide_up(streamed_tiles, sources.across) : 1);
    // Only a part's later blocks can be prefetched into the L2 cache, and its copy of dw must be
    // added to the others.
    const Index least = in_l3 ? most : 6 * most;
    parts = parts_for(bands(), std::max(least, makes_dw ? resident / 64 / sources.across : 0));
    const Index own = divide_up(bands(), parts);
    block = divide_up(own, divide_up(own, most));
  }

  const auto floats_in = [](const Tiling& tiling, Index count, Index halo) {
    return (count * tiling.band_lines() + halo) * tiling.image.w * tiling.image.c;
  };
  chunk = std::clamp<Index>(
      cache / 8 / std::max(floats_in(sources, 1, 0), floats_in(results, 1, 0)), 1, sources.down);
  common = CommonScratch(conv, parts, scratch);
  pixels_at =
      scratch.take(threads, std::max(floats_in(sources, chunk, 2), floats_in(results, chunk, 0)));
  const Index copies = cooperative ? 1 : threads;
  const Index tiles = block * sources.across;
  results_at = scratch.take(copies, tiles * results.layout.tile);
  sources_at = in_place ? ScratchBuffers{results_at.first + results.layout.point, results_at.stride}
                        : scratch.take(copies, tiles * sources.layout.tile);
  filters_at = scratch.take(conv.cache == nullptr ? filter_floats : 0);
  gradients_at =
      scratch.take(cooperative ? 1 : parts, makes_dw ? conv.y.c * results.layout.tile : 0);
}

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
  const bool cached = problem.cache != nullptr;
  const Index at_stride_1 = cached ? 0 : std::min(x.c, y.c) / 8;
  const Index at_stride_2 = cached ? y.c * 3 / 8 : y.c;
  const Index least_for_filters = strided ? at_stride_2 : at_stride_1;
  return tiles * tiling.layout.phases() * 5 <= y.rows() * 9 * (strided ? 4 : 3) &&
         tiles >= std::max<Index>(16, least_for_filters);
}

bool suits_winograd_for_both_gradients(const ConvProblem& problem) {
  return winograd::Plan(problem, true).cooperative == winograd::Plan(problem, false).cooperative;
}

}  // namespace residua::cpu
