#include "backend/cpu/winograd_plan.h"

#include "backend/cpu/product.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace winograd {

Side::Side(const ConvProblem& problem, bool of_x)
    : image(of_x ? problem.x : problem.y),
      layout(image.c, problem.window.vertical.stride, of_x),
      down(divide_up(problem.y.h, tile_side)),
      across(divide_up(problem.y.w, tile_side)) {}

Range Side::pixels_of(Range bands, Halo halo) const {
  if (bands.size() <= 0) return {};
  const Index last = bands.end - 1;
  const Index top = std::max<Index>(bands.begin % down * band_lines() - halo.before, 0);
  const Index bottom = std::min((last % down + 1) * band_lines() + halo.after, image.h);
  return {(bands.begin / down * image.h + top) * image.w,
          (last / down * image.h + bottom) * image.w};
}

Plan::Plan(const ConvProblem& problem, bool both_gradients)
    : forward(problem.direction == op::ConvDirection::forward),
      makes_result(problem.direction != op::ConvDirection::weight_gradient || both_gradients),
      makes_dw(problem.direction == op::ConvDirection::weight_gradient || both_gradients),
      sources(problem, forward),
      results(problem, !forward),
      parts(thread_count()),
      filter_point(ScratchPlan::padded(sources.layout.stride * sources.layout.stride * problem.x.c *
                                       problem.y.c)),
      filter_floats(makes_result ? points() * filter_point : 0),
      gradient_floats(makes_dw ? problem.y.c * results.layout.tile : 0) {
  const Index cache = l2_cache_bytes() / size_of(DType::f32);
  const Index resident = (makes_result && makes_dw ? 2 : 1) * problem.x.c * problem.y.c *
                         std::max(sources.layout.phases(), results.layout.phases());
  shared = resident > cache * 2 / 3;
  far_filters = resident > cache / 4;
  // A point's results then go where the point before had its sources, which are still at hand.
  const bool in_place = !shared && !makes_dw && sources.layout.point == results.layout.point;
  const Index band = sources.across * (sources.layout.tile + (in_place ? 0 : results.layout.tile));
  // A block must pay for a pass over the filters.
  const Index room = shared ? std::max(parts << 20, divide_up(128, sources.across) * band)
                            : std::min(cache / 8 + resident, cache * 2 / 5);
  const Index teams = shared ? 1 : parts;
  const Index own = divide_up(bands(), teams);
  block = divide_up(own, divide_up(own, std::max(room / band, shared ? parts : 1)));

  const auto floats_in = [](const Side& side, Index count, Index halo) {
    return (count * side.band_lines() + halo) * side.image.w * side.image.c;
  };
  chunk = std::clamp<Index>(
      cache / 8 / std::max(floats_in(sources, 1, 0), floats_in(results, 1, 0)), 1, sources.down);
  room_floats =
      ScratchPlan::padded(std::max(floats_in(sources, chunk, 2), floats_in(results, chunk, 0)));
  rooms_at = scratch.take(parts * room_floats);
  const Index tiles = teams * block * sources.across;
  results_at = scratch.take(tiles * results.layout.tile);
  sources_at =
      in_place ? results_at + results.layout.point : scratch.take(tiles * sources.layout.tile);
  filters_at = scratch.take(problem.cache == nullptr ? filter_floats : 0);
  gradients_at = scratch.take(teams * gradient_floats);
}

}  // namespace winograd

bool suits_winograd(const ConvProblem& problem) {
  const Shape x = problem.x;
  const Shape y = problem.y;
  const bool strided = problem.window == square_window(3, 2, 1);
  if ((!strided && problem.window != square_window(3, 1, 1)) || x.c % column_unit != 0 ||
      y.c % column_unit != 0)
    return false;
  const winograd::Side side(problem, true);
  const Index tiles = y.n * side.down * side.across;
  // Tiles that hang over the image are wasted, and wide filters take many tiles to pay for their
  // transform.
  const Index unless_cached = problem.cache == nullptr ? std::min(x.c, y.c) / 8 : 0;
  const Index least_for_filters = strided ? y.c : unless_cached;
  return y.n * side.down >= thread_count() &&
         tiles * side.layout.phases() * 5 <= y.rows() * 9 * (strided ? 4 : 3) &&
         tiles >= std::max<Index>(16, least_for_filters);
}

bool suits_winograd_for_both_gradients(const ConvProblem& problem) {
  return winograd::Plan(problem, true).shared == winograd::Plan(problem, false).shared;
}

}  // namespace residua::cpu
