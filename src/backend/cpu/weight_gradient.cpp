// Shares our weight-gradient kernel out between threads.
#include <limits>

#include "backend/cpu/convolution.h"
#include "backend/cpu/kernels.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

constexpr Index column_unit = 16;

/// Threads that share the pixels each need a copy of the result; threads that share the columns
/// each pack all of dy.
struct Grid {
  Index pixel_parts = 1;
  Index column_parts = 1;
};

Grid cheapest_grid(Index pixels, Index outputs, Index columns) {
  Grid best;
  Index least = std::numeric_limits<Index>::max();
  for (Index across = 1; across <= std::min<Index>(thread_count(), columns / column_unit);
       ++across) {
    const Index down = std::min(thread_count() / across, pixels);
    const Index own_columns = divide_up(columns / column_unit, across) * column_unit;
    // In multiply-adds, of which moving one value is worth about eight.
    const Index moved = divide_up(pixels, down) * (outputs + own_columns) +
                        (down > 1 ? 3 * outputs * own_columns : 0);
    const Index cost = divide_up(pixels, down) * outputs * own_columns + 8 * moved;
    if (cost < least) {
      least = cost;
      best = {down, across};
    }
  }
  return best;
}

void add_copies(float* sums, const float* copies, Index count, Index elements) {
  parallel_for(elements, [=](Range range) {
    for (Index copy = 0; copy < count; ++copy) {
#pragma omp simd
      for (Index i = range.begin; i < range.end; ++i) sums[i] += copies[copy * elements + i];
    }
  });
}

}  // namespace

std::optional<PreparedConvolution> prepare_weight_gradient(const ConvProblem& problem) {
  // With fewer filters, packing costs more than it saves and oneDNN is faster.
  constexpr Index least_filters = 128;
  if (problem.direction != op::ConvDirection::weight_gradient || problem.type != DType::f32 ||
      problem.w.n < least_filters || problem.groups != 1 || problem.x.c % column_unit != 0 ||
      problem.y.c % column_unit != 0 || !has_wide_x86_vectors()) {
    return std::nullopt;
  }
  const Index elements = problem.w.elements();
  const Index columns = elements / problem.w.n;
  const Grid grid = cheapest_grid(problem.y.rows(), problem.w.n, columns);
  const Index parts = grid.pixel_parts * grid.column_parts;
  const Index packing = weight_gradient_packing_floats(problem.w.n);

  const auto bind = [=](const ConvBuffers& at) -> Kernel {
    auto* dw = reinterpret_cast<float*>(at.w);
    auto* packed = reinterpret_cast<float*>(at.scratch);
    float* copies = packed + parts * packing;
    return [=] {
      parallel_parts(parts, [&](Index part) {
        const Index down = part / grid.column_parts;
        const Range units =
            share_of(columns / column_unit, part % grid.column_parts, grid.column_parts);
        weight_gradient({problem.window, problem.x, problem.y, reinterpret_cast<float*>(at.x),
                         reinterpret_cast<float*>(at.y),
                         down == 0 ? dw : copies + (down - 1) * elements, packed + part * packing},
                        share_of(problem.y.rows(), down, grid.pixel_parts),
                        {units.begin * column_unit, units.end * column_unit});
      });
      if (grid.pixel_parts > 1) add_copies(dw, copies, grid.pixel_parts - 1, elements);
    };
  };
  const Index floats = parts * packing + (grid.pixel_parts - 1) * elements;
  return PreparedConvolution{"residua", floats * Index{sizeof(float)}, bind};
}

}  // namespace residua::cpu
