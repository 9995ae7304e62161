#include "backend/cpu/direct.h"

#include "backend/cpu/pair_product.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

bool lines_overlap(const Window& window) { return window.vertical.kernel > window.vertical.stride; }

bool suits_pairs(const ConvProblem& problem) {
  return problem.type == DType::bf16 && problem.x.c % column_unit == 0 && problem.y.c % 2 == 0 &&
         has_pair_products();
}

bool suits_sparse_kernel(const ConvProblem& problem, Index patch_size) {
  return problem.x_is_rectified && can_skip_zeros() && problem.y.c >= sparse_columns &&
         problem.y.c % column_unit == 0 && patch_size % column_unit == 0;
}

/// Tells whether the threads had better divide the filters between them too.
bool needs_stages(const Direct& direct) {
  const Index threads = thread_count();
  const Index filter_size = direct.outputs * direct.patch_size;
  if (threads == 1 || direct.pixels * filter_size < least_shared_work) return false;
  const Index own_pixels = divide_up(direct.pixels / direct.grain, threads) * direct.grain;
  // Each thread would read all filters from memory for a few pixels, or some would stand idle.
  if (own_pixels < (direct.cold_filters ? 64 : 12) || own_pixels * threads > direct.pixels * 5 / 4)
    return true;
  // Adding up a copy of dw for each thread would move more memory than sharing the operands does.
  return direct.makes_dw && 2 * filter_size > 5 * own_pixels * (direct.outputs + direct.patch_size);
}

}  // namespace

Direct::Direct(const ConvProblem& conv, bool both_gradients)
    : problem(conv),
      forward(conv.direction == op::ConvDirection::forward),
      makes_result(conv.direction != op::ConvDirection::weight_gradient || both_gradients),
      makes_dw(conv.direction == op::ConvDirection::weight_gradient || both_gradients),
      pointwise(conv.window == Window{}),
      sums_patches(makes_result && !forward && !pointwise),
      pixels(conv.y.rows()),
      outputs(conv.y.c),
      patch_size(conv.w.elements() / outputs),
      padded_patch_size(round_up(patch_size, column_unit)),
      values_per_float(suits_pairs(conv) ? 2 : 1),
      result_columns(forward ? round_up(outputs, column_unit) : padded_patch_size),
      result_depth((forward ? patch_size : outputs) / values_per_float),
      patch_stride(ScratchPlan::padded(patch_size)),
      output_stride(ScratchPlan::padded(outputs)),
      skips_zeros(suits_sparse_kernel(conv, patch_size)),
      dw_rows(skips_zeros ? patch_size : outputs),
      dw_columns(skips_zeros ? outputs : padded_patch_size),
      dw_stride(skips_zeros ? output_stride : padded_patch_size),
      cold_filters(conv.w.elements() * size_of(DType::f32) > l2_cache_bytes() / 8),
      first_in_scratch_(patch_size == padded_patch_size && !skips_zeros ? 1 : 0) {
  if (sums_patches) grain = lines_overlap(conv.window) ? conv.y.area() : conv.y.w;
}

void Direct::plan_scratch(Index parts, Index copies) {
  common_ = CommonScratch(problem, parts, scratch);
  copies_ = makes_dw ? copies : 0;
  if (makes_dw) copies_at_ = scratch.take(copies - first_in_scratch_, dw_rows * dw_stride);
  if (makes_result && problem.cache == nullptr)
    packed_at_ = scratch.take(result_columns * result_depth);
}

void Direct::bind(const ConvStreams& streams) {
  at = common_.complete(streams);
  packed_ = PackedFilter(problem, at.w, result_columns * result_depth * size_of(DType::f32),
                         at.scratch_at(packed_at_));
}

void Direct::pack_filters() const {
  if (!makes_result || !packed_.needs_packing()) return;
  const float* w = in_pairs() ? common_.narrowed_filter(at) : common_.rounded_filter(at);
  float* packed = packed_.floats();
  const Index pieces = result_columns / column_unit;
  const Index parts = std::min<Index>(divide_up(pieces * result_depth, 1024), thread_count());
  parallel_parts(parts, [&](Index part) {
    const Range own = share_of(pieces, part, parts);
    if (forward) {
      pack_panels({result_depth, outputs, w, 1, result_depth, packed}, own);
    } else if (in_pairs()) {
      pack_row_pairs(w, outputs, patch_size, packed, own);
    } else {
      pack_panels({outputs, patch_size, w, patch_size, 1, packed}, own);
    }
  });
}

PatchArgs Direct::patch_args(std::byte* x) const {
  return {problem.type, problem.window, problem.x, problem.y, x, patch_stride};
}

FloatRows Direct::patches_of(Range block, float* buffer) const {
  if (!pointwise) {
    PatchArgs args = patch_args(at.x.stored.start);
    // Pairs are copied as if they were floats.
    if (in_pairs()) args.type = DType::f32;
    args.x_shape.c /= values_per_float;
    gather_patches(args, block, buffer);
    return {buffer, patch_stride};
  }
  if (in_pairs()) return at.x.unwidened(block, buffer, patch_stride);
  if (!makes_dw || patch_size == padded_patch_size) return at.x.matrix(block, buffer, patch_stride);
  at.x.write_into(block, buffer, patch_stride);
  // The product for dw reads the padding, where a subnormal number would slow it down.
  for (Index row = 0; row < block.size(); ++row)
    std::fill_n(buffer + row * patch_stride + patch_size, padded_patch_size - patch_size, 0.0F);
  return {buffer, patch_stride};
}

FloatRows Direct::dy_of(Range block, float* buffer) const {
  return in_pairs() ? at.dy.unwidened(block, buffer, output_stride)
                    : at.dy.matrix(block, buffer, output_stride);
}

Product Direct::result_product(FloatRows from, Index rows, Range columns, float* to,
                               Index to_stride) const {
  return {.rows = rows,
          .columns = columns.size(),
          .depth = result_depth,
          .a = from.values,
          .a_row = from.stride,
          .a_k = 1,
          .b = packed_.floats() + columns.begin * result_depth,
          .b_k = 0,
          .c = to + columns.begin,
          .c_row = to_stride,
          .add = writes_in_place() && at.sink.adds,
          .b_is_cold = cold_filters,
          .a_may_be_sparse = forward && skips_zeros};
}

float* Direct::dw_copy(Index copy) const {
  return copy < first_in_scratch_ ? at.dw : at.scratch_at(copies_at_[copy - first_in_scratch_]);
}

Product Direct::dw_product(DwFactors factors, Index count, Range rows, Range columns, Index copy,
                           bool first) const {
  return {.rows = rows.size(),
          .columns = columns.size(),
          .depth = count,
          .a = factors.left.values + rows.begin / values_per_float,
          .a_row = 1,
          .a_k = factors.left.stride,
          .b = factors.right.values + columns.begin / values_per_float,
          .b_k = factors.right.stride,
          .c = dw_copy(copy) + rows.begin * dw_stride + columns.begin,
          .c_row = dw_stride,
          .add = !first,
          .a_may_be_sparse = skips_zeros};
}

void Direct::multiply(const Product& product, ReadAhead& ahead) const {
  const bool pairs_up_rows = in_pairs() && product.b_k != 0;
  ahead.spread_over(product.work() / (pairs_up_rows ? 2 : 1));
  if (pairs_up_rows) {
    multiply_row_pairs(product, ahead);
  } else {
    (in_pairs() ? multiply_pairs : multiply_blocks)(product, ahead);
  }
}

void Direct::add_copies() const {
  if (copies_ <= first_in_scratch_) return;
  // The copies of dw' are added up in the first of them, which is then transposed.
  float* total = skips_zeros ? dw_copy(0) : at.dw;
  const Index stride = skips_zeros ? dw_stride : patch_size;
  const Index columns = skips_zeros ? outputs : patch_size;
  const Index first = total == dw_copy(0) ? 1 : 0;
  if (first < copies_) {
    parallel_for(dw_rows, [&](Range rows) {
      for (Index copy = first; copy < copies_; ++copy) {
        copy_rows({DType::f32, dw_copy(copy) + rows.begin * dw_stride, dw_stride, DType::f32,
                   total + rows.begin * stride, stride, columns, copy > 0},
                  rows.size());
      }
    });
  }
  if (skips_zeros) transpose_into_dw(total);
}

void Direct::transpose_into_dw(const float* transposed) const {
  // The squares are taken along dw's rows, so that few of those are being written at a time.
  const Index across = patch_size / column_unit;
  parallel_for(outputs / column_unit * across, [&](Range squares) {
    for (Index square = squares.begin; square < squares.end; ++square) {
      const Index filter = square / across * column_unit;
      const Index weight = square % across * column_unit;
      transpose_strip(transposed + weight * dw_stride + filter, dw_stride, column_unit,
                      at.dw + filter * patch_size + weight, patch_size);
    }
  });
}

bool Direct::writes_in_place() const {
  return problem.type == DType::f32 && !sums_patches &&
         result_columns == (forward ? outputs : patch_size);
}

Range Direct::dx_lines_of(Range block) const {
  const auto first_line = [x = problem.x, y = problem.y, this](Index pixel) {
    const Index line = pixel / y.w % y.h;
    const Index top = problem.window.vertical.source(line, 0);
    return pixel / y.area() * x.h + (line == 0 ? 0 : std::clamp<Index>(top, 0, x.h));
  };
  return {first_line(block.begin), first_line(block.end)};
}

void Direct::write_dx(Range lines, const float* gradients, Index first) const {
  sum_patches_into_x(patch_args(at.sink.result.start), lines, gradients, first);
}

bool suits_direct(const ConvProblem& problem) {
  const Index patch_size = problem.w.elements() / problem.y.c;
  // A thread's block of patches must be a few MiB at most.
  if (patch_size > most_row_channels) return false;
  if (problem.window == Window{}) return true;
  // Gathering the patches of a few channels costs more than oneDNN's kernels lose, and so does
  // gathering them for a few filters.
  if (problem.y.c < column_unit || patch_size < column_unit) return false;
  if (problem.direction == op::ConvDirection::weight_gradient) return true;
  if (problem.x.c < column_unit) return false;
  // Where windows overlap, a block for dx is a whole image.
  return problem.direction == op::ConvDirection::forward ||
         (lines_overlap(problem.window) ? problem.y.area() : problem.y.w) <= 128;
}

OwnConvolution direct_convolution(const ConvProblem& problem, bool both_gradients) {
  const Direct direct(problem, both_gradients);
  return needs_stages(direct) ? direct_in_stages(direct) : direct_by_pixels(direct);
}

}  // namespace residua::cpu
