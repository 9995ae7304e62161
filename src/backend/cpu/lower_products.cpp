// Lowers K-FAC's matrix products.
#include <algorithm>

#include "backend/cpu/lowering.h"
#include "backend/onednn.h"
#include "backend/update_arithmetic.h"

namespace residua::cpu {
namespace {

/// Computes P'P, where each row of P is the patch under one position of the window. P is gathered
/// in blocks of rows that stay in the cache, and only the upper triangle is multiplied.
struct GramKernel {
  static constexpr Index block_rows = 512;
  static constexpr Index band_rows = 96;

  GramKernel(const op::Gram& gram, const Tensor& input, Index columns)
      : op(gram),
        type(input.type),
        x_shape(input.shape),
        positions(op.window.output_shape(x_shape, 1)),
        side(columns),
        // Each part needs a whole matrix of sums. If those would take too much memory, there is one
        // part, and oneDNN spreads each product over the threads instead.
        parts(thread_count() * side * side > Index{1} << 24
                  ? 1
                  : std::min<Index>(thread_count(), divide_up(positions.rows(), block_rows))) {}

  [[nodiscard]] Index floats_per_part() const { return round_up((side + block_rows) * side, 16); }

  void gather(const std::byte* x, Index row, float* patch) const {
    const Index n = row / (positions.h * positions.w);
    const Index channels = x_shape.c;
    for (Index r = 0; r < op.window.vertical.kernel; ++r) {
      const Index h = op.window.vertical.source(row / positions.w % positions.h, r);
      for (Index s = 0; s < op.window.horizontal.kernel; ++s, patch += channels) {
        const Index w = op.window.horizontal.source(row % positions.w, s);
        if (h < 0 || h >= x_shape.h || w < 0 || w >= x_shape.w) {
          std::fill_n(patch, channels, 0.0F);
          continue;
        }
        const std::byte* pixel =
            x + ((n * x_shape.h + h) * x_shape.w + w) * channels * size_of(type);
        if (type == DType::f32) {
          std::copy_n(reinterpret_cast<const float*>(pixel), channels, patch);
        } else {
          convert(type, pixel, DType::f32, patch, {0, channels});
        }
      }
    }
    if (op.ones) *patch = 1;
  }

  void sum_rows(const std::byte* x, Range rows, float* sums) const {
    float* patches = sums + side * side;
    for (Index first = rows.begin; first < rows.end; first += block_rows) {
      const Index count = std::min(block_rows, rows.end - first);
      const Index gatherers = parts == 1 ? thread_count() : 1;
      parallel_parts(gatherers, [&](Index gatherer) {
        const Range own = share_of(count, gatherer, gatherers);
        for (Index i = own.begin; i < own.end; ++i) gather(x, first + i, patches + i * side);
      });
      for (Index top = 0; top < side; top += band_rows) {
        const Matrix band{patches + top, side, true};
        multiply({std::min(band_rows, side - top), side - top, count}, band,
                 {patches + top, side, false}, first > rows.begin, sums + top * side + top, side);
      }
    }
  }

  void operator()(const std::byte* x, const float* loss_scale, float* scratch, float* gram) const {
    parallel_parts(parts, [&](Index part) {
      sum_rows(x, share_of(positions.rows(), part, parts), scratch + part * floats_per_part());
    });
    const double scale = op.scale / loss_scale_in(loss_scale) / loss_scale_in(loss_scale);
    parallel_parts(side, [&](Index i) {
      for (Index j = i; j < side; ++j) {
        double sum = 0;
        for (Index part = 0; part < parts; ++part) {
          sum += scratch[part * floats_per_part() + i * side + j];
        }
        gram[i * side + j] = gram[j * side + i] = static_cast<float>(scale * sum);
      }
    });
  }

  op::Gram op;
  DType type;
  Shape x_shape, positions;
  Index side, parts;
};

}  // namespace

Launch Lowering::operator()(const op::Gram& op) const {
  const GramKernel kernel(op, graph[op.x], shape(op.gram).c);
  const auto bind = [op, kernel](const Addresses& at, std::byte* scratch) -> Kernel {
    return CallsOnednn{[=, x = at[op.x], loss_scale = at.as<const float>(op.loss_scale),
                        gram = at.as<float>(op.gram)] {
      kernel(x, loss_scale, reinterpret_cast<float*>(scratch), gram);
    }};
  };
  return own_launch(bind, kernel.parts * kernel.floats_per_part() * size_of(DType::f32));
}

Launch Lowering::operator()(const op::MatrixProduct& op) const {
  return own_launch([op, a = shape(op.a), b = shape(op.b), y = shape(op.y)](const Addresses& at,
                                                                            std::byte*) -> Kernel {
    return CallsOnednn{[=, left = Matrix{at.as<float>(op.a), a.c, op.transpose_a},
                        right = Matrix{at.as<float>(op.b), b.c, op.transpose_b},
                        addend = at.as<const float>(op.addend),
                        factors = at.as<const float>(op.factors), result = at.as<float>(op.y)] {
      if (addend != nullptr) std::copy_n(addend, y.elements(), result);
      multiply({y.w, y.c, op.transpose_a ? a.w : a.c}, left, right, addend != nullptr, result, y.c);
      if (factors == nullptr) return;
      parallel_for(y.elements(), [&](Range range) {
#pragma omp simd
        for (Index i = range.begin; i < range.end; ++i) result[i] *= factors[i];
      });
    }};
  });
}

}  // namespace residua::cpu
