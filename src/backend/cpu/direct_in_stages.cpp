// The direct convolution's schedule for few pixels and many threads. It has three stages:
//
// 1. By pixels, the threads run the prologues and write the operands where all can read them.
// 2. Each thread multiplies one rectangle of each product, and so reads only some of the filters.
// 3. By pixels again, they run the epilogue.
#include <limits>

#include "backend/cpu/direct.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

/// Divides a product between the threads. Rows are divided at tiles, and columns at panels.
struct ProductGrid {
  /// Finds the grid whose largest cell takes the least time.
  ProductGrid(Index row_count, Index column_count, Index full_depth, bool may_divide_depth)
      : rows(row_count), columns(column_count), depth(full_depth) {
    // Reading a float from another core or from memory takes about as long as so many
    // multiply-adds.
    constexpr Index cost_of_reading = 32;
    const Index threads = thread_count();
    const Index panels = divide_up(columns, panel_width());
    const Index tiles = divide_up(rows, tile_rows);
    Index least = std::numeric_limits<Index>::max();
    for (Index layers = 1; layers <= (may_divide_depth ? std::min(threads, depth) : 1); ++layers) {
      for (Index across = 1; across <= std::min(panels, threads / layers); ++across) {
        const Index down = std::min(threads / layers / across, tiles);
        const Index height = std::min(divide_up(tiles, down) * tile_rows, rows);
        const Index width = std::min(divide_up(panels, across) * panel_width(), columns);
        const Index adding = layers == 1 ? 0 : 2 * layers * rows * columns / threads;
        const Index cost =
            divide_up(depth, layers) * (height * width + cost_of_reading * (height + width)) +
            cost_of_reading * adding;
        if (cost >= least) continue;
        least = cost;
        row_parts = down;
        column_parts = across;
        depth_parts = layers;
      }
    }
  }

  struct Cell {
    Range rows, columns, depth;
    Index layer;
  };

  [[nodiscard]] Index cells() const { return row_parts * column_parts * depth_parts; }
  [[nodiscard]] Cell operator[](Index cell) const {
    const Index panel = panel_width();
    const Range panels = share_of(divide_up(columns, panel), cell % column_parts, column_parts);
    const Index layer = cell / column_parts / row_parts;
    const Range tiles =
        share_of(divide_up(rows, tile_rows), cell / column_parts % row_parts, row_parts);
    return {{tiles.begin * tile_rows, std::min(tiles.end * tile_rows, rows)},
            {panels.begin * panel, std::min(panels.end * panel, columns)},
            share_of(depth, layer, depth_parts),
            layer};
  }

  Index rows, columns, depth;
  Index row_parts = 1, column_parts = 1, depth_parts = 1;
};

class DirectInStages : Direct {
 public:
  explicit DirectInStages(const Direct& direct)
      : Direct(direct),
        result_grid_(pixels, result_columns, result_depth, false),
        dw_grid_(dw_rows, dw_columns, pixels, makes_dw),
        result_stride_(forward ? output_stride : patch_stride),
        result_items_(sums_patches ? problem.x.n * problem.x.h : pixels),
        parts_(std::min<Index>(thread_count(), result_items_)) {
    plan_scratch(parts_, dw_grid_.depth_parts);
    patches_at_ = scratch.take(forward || makes_dw ? pixels * patch_stride : 0);
    dy_at_ = scratch.take(forward ? 0 : pixels * output_stride);
    result_at_ = scratch.take(makes_result && !writes_in_place() ? pixels * result_stride_ : 0);
  }

  using Direct::bind;
  [[nodiscard]] Index scratch_bytes() const { return scratch.bytes(); }

  void operator()() const {
    pack_filters();
    const Operands operands = prepare_operands();
    const Index result_cells = makes_result ? result_grid_.cells() : 0;
    parallel_parts(result_cells + (makes_dw ? dw_grid_.cells() : 0), [&](Index cell) {
      if (cell < result_cells) {
        multiply_result(forward ? operands.patches : operands.dy, result_grid_[cell]);
      } else {
        multiply_dw(dw_factors(operands.dy, operands.patches), dw_grid_[cell - result_cells]);
      }
    });
    if (makes_result) parallel_parts(parts_, [&](Index part) { finish_result(part); });
    at.sink.end(parts_);
    add_copies();
  }

 private:
  struct Operands {
    FloatRows patches, dy;
  };

  /// A cell's pixels are multiplied so many at a time, while the next ones are prefetched.
  static constexpr Index most_in_block = 126;

  [[nodiscard]] Operands prepare_operands() const {
    float* patches = at.scratch_at(patches_at_);
    float* dy = at.scratch_at(dy_at_);
    const auto prepare = [&](Range own) {
      Operands operands{};
      if (forward || makes_dw)
        operands.patches = patches_of(own, patches + own.begin * patch_stride);
      if (!forward) operands.dy = dy_of(own, dy + own.begin * output_stride);
      return operands;
    };
    const bool is_ready = forward && pointwise && problem.type == DType::f32 && !at.x.is_computed();
    if (!is_ready) parallel_for(pixels, prepare);
    // An empty block lies where the first pixel does, in the scratch or in the stored tensor.
    return prepare({0, 0});
  }

  static FloatRows from_pixel(FloatRows matrix, Index pixel) {
    return {matrix.values + pixel * matrix.stride, matrix.stride};
  }

  [[nodiscard]] Range in_floats(Range values) const {
    return {values.begin / values_per_float, values.end / values_per_float};
  }

  static void queue(FloatRows matrix, Range rows, Range columns, ReadAhead& ahead) {
    constexpr Index bytes = sizeof(float);
    ahead.add(from_pixel(matrix, rows.begin).values + columns.begin, columns.size() * bytes,
              rows.size(), matrix.stride * bytes);
  }

  template <class Work>
  static void for_each_block(Range all, const Work& work) {
    const Index step =
        round_up(divide_up(all.size(), divide_up(all.size(), most_in_block)), tile_rows);
    const auto from = [&](Index first) { return Range{first, std::min(first + step, all.end)}; };
    for (Range block = from(all.begin); block.size() > 0; block = from(block.end))
      work(block, from(block.end));
  }

  void multiply_result(FloatRows from, const ProductGrid::Cell& cell) const {
    float* result = writes_in_place() ? at.sink.result.floats(0) : at.scratch_at(result_at_);
    const Index stride = writes_in_place() ? result_columns : result_stride_;
    for_each_block(cell.rows, [&](Range block, Range next) {
      Product product = result_product(from_pixel(from, block.begin), block.size(), cell.columns,
                                       result + block.begin * stride, stride);
      product.b_is_cold = true;
      ReadAhead ahead;
      queue(from, next, {0, result_depth}, ahead);
      multiply(product, ahead);
    });
  }

  void multiply_dw(DwFactors factors, const ProductGrid::Cell& cell) const {
    for_each_block(cell.depth, [&](Range block, Range next) {
      const Product product = dw_product(
          {from_pixel(factors.left, block.begin), from_pixel(factors.right, block.begin)},
          block.size(), cell.rows, cell.columns, cell.layer, block.begin == cell.depth.begin);
      ReadAhead ahead;
      queue(factors.left, next, in_floats(cell.rows), ahead);
      queue(factors.right, next, in_floats(cell.columns), ahead);
      multiply(product, ahead);
    });
  }

  void finish_result(Index part) const {
    Range own = share_of(result_items_, part, parts_);
    const float* result = at.scratch_at(result_at_);
    if (sums_patches) {
      write_dx(own, result, 0);
      own = {own.begin * problem.x.w, own.end * problem.x.w};
    } else if (!writes_in_place()) {
      at.sink.store(own, from_pixel({result, result_stride_}, own.begin));
    }
    at.sink.begin(part);
    at.sink.finish(own, part);
  }

  ProductGrid result_grid_, dw_grid_;
  Index result_stride_;
  /// The last stage divides these between its parts: the pixels, or the lines of a summed dx.
  Index result_items_, parts_;
  Index patches_at_ = 0, dy_at_ = 0, result_at_ = 0;
};

}  // namespace

OwnConvolution direct_in_stages(const Direct& direct) {
  const DirectInStages planned(direct);
  return {"residua in stages", planned.scratch_bytes(),
          [planned](const ConvStreams& streams) -> Kernel {
            DirectInStages bound = planned;
            bound.bind(streams);
            return bound;
          }};
}

}  // namespace residua::cpu
