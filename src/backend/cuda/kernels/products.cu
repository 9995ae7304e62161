// K-FAC's matrix products, in fp32. A block computes one tile of the result from panels of both
// operands in shared memory. The kernel is our own so that op::Gram can read its patches straight
// from the activations, without ever storing the im2col matrix.
#include "backend/cuda/kernels/platform.cuh"
#include "backend/update_arithmetic.h"
#include "base/error.h"

namespace residua::cuda {
namespace {

constexpr int tile = 64;
constexpr int depth = 16;
/// A thread accumulates a square of this side, whose elements are `threads_across` apart.
constexpr int own = 4;
constexpr int threads_across = tile / own;
static_assert(threads_across * threads_across == block_threads);

/// An operand of a product, indexed by (line, k). A line is a row of the result for the left
/// operand and a column for the right one; k is the index that is summed over.
struct Table {
  const float* values;
  Index lines;
  Index line_step;
  Index term_step;

  [[nodiscard]] __device__ bool terms_adjacent() const { return term_step == 1; }
  __device__ float operator()(Index line, Index term) const {
    return values[line * line_step + term * term_step];
  }
};

/// The transpose of op::Gram's P, computed on the fly. A line is a position within a patch, and k
/// counts the windows.
template <class T>
struct Patches {
  const T* x;
  Index lines;
  int height, width, channels, places_down, places_across, kernel_across, values_a_patch;
  int stride_down, stride_across, pad_down, pad_across;

  [[nodiscard]] __device__ bool terms_adjacent() const { return false; }
  __device__ float operator()(Index line, Index term) const {
    const int column = static_cast<int>(line);
    const int place = static_cast<int>(term);
    if (column == values_a_patch) return 1;
    const int tap = column / channels;
    const int row = place / places_across;
    const int h = row % places_down * stride_down + tap / kernel_across - pad_down;
    const int w = place % places_across * stride_across + tap % kernel_across - pad_across;
    if (h < 0 || h >= height || w < 0 || w >= width) return 0;
    const Index pixel = (Index{row / places_down} * height + h) * width + w;
    return widen(x[pixel * channels + column % channels]);
  }
};

// NOLINTBEGIN(*-c-arrays)
using Panel = float[depth][tile + 1];

template <class Factor>
__device__ __forceinline__ void fill(Panel& panel, const Factor& factor, Index first_line,
                                     Index first_term, Index end_term) {
  for (int i = static_cast<int>(threadIdx.x); i < depth * tile; i += block_threads) {
    // Neighbouring threads read neighbouring memory.
    const int term = factor.terms_adjacent() ? i % depth : i / tile;
    const int line = factor.terms_adjacent() ? i / depth : i % tile;
    const bool inside = first_line + line < factor.lines && first_term + term < end_term;
    panel[term][line] = inside ? factor(first_line + line, first_term + term) : 0;
  }
}

/// Sums over k from `begin` to `end`, and calls `store(row, column, sum)` for this block's tile.
template <class Left, class Right, class Store>
__device__ __forceinline__ void multiply_tile(const Left& left, const Right& right, Index begin,
                                              Index end, const Store& store) {
  __shared__ Panel lefts;
  __shared__ Panel rights;
  const Index top = Index{blockIdx.y} * tile;
  const Index first_column = Index{blockIdx.x} * tile;
  const int down = static_cast<int>(threadIdx.x) / threads_across;
  const int across = static_cast<int>(threadIdx.x) % threads_across;
  float sums[own][own] = {};
  for (Index first = begin; first < end; first += depth) {
    __syncthreads();  // Other threads may still be reading the previous panels.
    fill(lefts, left, top, first, end);
    fill(rights, right, first_column, first, end);
    __syncthreads();
    for (int term = 0; term < depth; ++term) {
      for (int i = 0; i < own; ++i) {
        for (int j = 0; j < own; ++j) {
          sums[i][j] +=
              lefts[term][down + i * threads_across] * rights[term][across + j * threads_across];
        }
      }
    }
  }
  for (int i = 0; i < own; ++i) {
    for (int j = 0; j < own; ++j) {
      const Index row = top + down + Index{i} * threads_across;
      const Index column = first_column + across + Index{j} * threads_across;
      if (row < left.lines && column < right.lines) store(row, column, sums[i][j]);
    }
  }
}
// NOLINTEND(*-c-arrays)

RESIDUA_KERNEL matrix_product(Table a, Table b, Index terms, const float* addend,
                              const float* factors, float* y) {
  multiply_tile(a, b, 0, terms, [&](Index row, Index column, float sum) {
    const Index i = row * b.lines + column;
    y[i] = (sum + (addend == nullptr ? 0 : addend[i])) * (factors == nullptr ? 1 : factors[i]);
  });
}

/// Computes P'P with K split over the grid's third dimension. The result is symmetric, so tiles
/// below the diagonal are skipped.
template <class T>
RESIDUA_KERNEL gram_parts(Patches<T> patches, Index places, Index places_a_part, float* partial) {
  if (blockIdx.y > blockIdx.x) return;
  const Index side = patches.lines;
  const Index begin = blockIdx.z * places_a_part;
  const Index end = begin + places_a_part < places ? begin + places_a_part : places;
  multiply_tile(patches, patches, begin, end, [&](Index row, Index column, float sum) {
    partial[(blockIdx.z * side + row) * side + column] = sum;
  });
}

/// Adds up the parts of the split K, scales the sum and mirrors the upper triangle.
RESIDUA_KERNEL join_gram(Index side, Index parts, const float* partial, double scale,
                         const float* loss_scale, float* gram) {
  const double factor = scale / loss_scale_in(loss_scale) / loss_scale_in(loss_scale);
  for_each_item(side * side, [&](Index i) {
    const Index upper = i / side <= i % side ? i : i % side * side + i / side;
    double sum = 0;
    for (Index part = 0; part < parts; ++part) sum += partial[part * side * side + upper];
    gram[i] = static_cast<float>(factor * sum);
  });
}

unsigned tiles_over(Index lines) { return static_cast<unsigned>(divide_up(lines, tile)); }

template <class T>
Patches<T> patches_of(const op::Gram& op, const T* x, Shape shape, Index side) {
  const auto small = [](Index value) { return static_cast<int>(value); };
  const Shape places = op.window.output_shape(shape, 1);
  const Axis& down = op.window.vertical;
  const Axis& across = op.window.horizontal;
  return {.x = x,
          .lines = side,
          .height = small(shape.h),
          .width = small(shape.w),
          .channels = small(shape.c),
          .places_down = small(places.h),
          .places_across = small(places.w),
          .kernel_across = small(across.kernel),
          .values_a_patch = small(down.kernel * across.kernel * shape.c),
          .stride_down = small(down.stride),
          .stride_across = small(across.stride),
          .pad_down = small(down.pad_before),
          .pad_across = small(across.pad_before)};
}

}  // namespace

Launch KernelLowering::operator()(const op::Gram& op) const {
  const Tensor& x = graph[op.x];
  const Index side = graph[op.gram].shape.c;
  const Index places = op.window.output_shape(x.shape, 1).rows();
  if (places >= Index{1} << 30) {
    fail_usage("a layer would have 2^30 pixels or more in one batch.",
               Remedy("Lower --batch-size."));
  }
  const Index tiles = Index{tiles_over(side)} * tiles_over(side);
  const Index places_a_part =
      round_up(std::max<Index>(divide_up(places, divide_up(2 * most_blocks, tiles)), 256), depth);
  const Index parts = divide_up(places, places_a_part);
  const auto bind = [=, on = stream](const Addresses& at, std::byte* scratch) {
    auto* partial = reinterpret_cast<float*>(scratch);
    const Kernel sum_parts = with_element(x.type, [&](auto element) {
      using T = decltype(element);
      return bound(
          on, gram_parts<T>, {tiles_over(side), tiles_over(side), static_cast<unsigned>(parts)},
          patches_of(op, at.as<const T>(op.x), x.shape, side), places, places_a_part, partial);
    });
    return in_sequence(
        {sum_parts, bound(on, join_gram, grid_for(side * side), side, parts, partial, op.scale,
                          at.as<float>(op.loss_scale), at.as<float>(op.gram))});
  };
  return two_stage_launch(bind, parts * side * side * size_of(DType::f32));
}

Launch KernelLowering::operator()(const op::MatrixProduct& op) const {
  return own_launch([op, on = stream, a = graph[op.a].shape, b = graph[op.b].shape,
                     y = graph[op.y].shape](const Addresses& at, std::byte*) {
    const Table left = op.transpose_a ? Table{at.as<float>(op.a), y.w, 1, a.c}
                                      : Table{at.as<float>(op.a), y.w, a.c, 1};
    const Table right = op.transpose_b ? Table{at.as<float>(op.b), y.c, b.c, 1}
                                       : Table{at.as<float>(op.b), y.c, 1, b.c};
    return bound(on, matrix_product, {tiles_over(y.c), tiles_over(y.w)}, left, right,
                 op.transpose_a ? a.w : a.c, at.as<float>(op.addend), at.as<float>(op.factors),
                 at.as<float>(op.y));
  });
}

}  // namespace residua::cuda
