// Convolution as matrix products. A patch is the values of x under the window of one of y's pixels,
// so for a 1x1 window at stride 1 the patches are x itself. The three products are
//
//   y = patches w',   the patches' gradients = dy w,   dw = dy' patches.
//
// Where the kernel can skip the patches' zeros, it makes dw' = patches' dy instead, because only a
// product's left operand can be sparse.
//
// There are two schedules. In direct_by_pixels.cpp each thread does everything for a run of pixels.
// Where a thread would get too few pixels for that, direct_in_stages.cpp divides the filters too.
#pragma once

#include "backend/cpu/own_convolution.h"
#include "backend/cpu/product.h"

namespace residua::cpu {

/// A direct convolution's sizes, and the steps that both schedules are made of.
struct Direct {
  Direct(const ConvProblem& conv, bool both_gradients);

  /// Makes room for what every schedule needs, with `parts` for the sink and `copies` of dw.
  void plan_scratch(Index parts, Index copies);
  void bind(const ConvStreams& streams);

  void pack_filters() const;
  /// Returns a block's patches. If they are not x itself, they go to `buffer`, `patch_stride`
  /// apart.
  [[nodiscard]] FloatRows patches_of(Range block, float* buffer) const;
  /// Returns a block of dy. Unless it is stored, it goes to `buffer`, `output_stride` apart.
  [[nodiscard]] FloatRows dy_of(Range block, float* buffer) const;
  /// Returns the product that makes `columns` of y or of the patches' gradients, from the patches
  /// or from dy. `to` is the first of all columns. The first of `columns` must begin a panel.
  [[nodiscard]] Product result_product(FloatRows from, Index rows, Range columns, float* to,
                                       Index to_stride) const;
  /// The product for dw or dw' takes its rows from `left`, and its columns from `right`.
  struct DwFactors {
    FloatRows left, right;
  };
  [[nodiscard]] DwFactors dw_factors(FloatRows dy, FloatRows patches) const {
    return skips_zeros ? DwFactors{patches, dy} : DwFactors{dy, patches};
  }
  /// Returns the product that adds `count` pixels to a rectangle of one copy of dw or dw', or for
  /// the `first` block writes it.
  [[nodiscard]] Product dw_product(DwFactors factors, Index count, Range rows, Range columns,
                                   Index copy, bool first) const;
  /// Runs one of those products, and spreads the prefetching of `ahead` over it.
  void multiply(const Product& product, ReadAhead& ahead) const;
  /// Makes dw of its copies, in a fixed order.
  void add_copies() const;

  /// Tells whether the result's product can write straight into the tensor.
  [[nodiscard]] bool writes_in_place() const;
  /// Returns the lines of dx that belong to a block of whole `grain`s.
  [[nodiscard]] Range dx_lines_of(Range block) const;
  /// Writes lines of dx from the patches' gradients, which begin with y's pixel `first`.
  void write_dx(Range lines, const float* gradients, Index first) const;

  ConvProblem problem;
  bool forward, makes_result, makes_dw, pointwise;
  /// The result is dx, and must be put together from the patches' gradients.
  bool sums_patches;
  /// A patch has as many values as a filter. Padded, it has a multiple of `column_unit`.
  Index pixels, outputs, patch_size, padded_patch_size;
  /// The patches and dy have 1 value in the place of each float, or 2 for pair_product.h.
  Index values_per_float;
  /// These are the padded columns of the result's product, and its depth in floats.
  Index result_columns, result_depth;
  /// The rows of the buffers lie this far apart.
  Index patch_stride, output_stride;
  /// The products skip the patches' zeros, if there are enough.
  bool skips_zeros;
  /// These are the size of a copy of dw or dw', and the stride of its rows.
  Index dw_rows, dw_columns, dw_stride;
  /// Blocks of so many pixels, a line or an image, have no line of dx in common.
  Index grain = 1;
  /// The filters do not stay in the L2 cache beside a block, so the products prefetch them.
  bool cold_filters;

  ScratchPlan scratch;
  ConvStreams at;

 private:
  [[nodiscard]] float* dw_copy(Index copy) const;
  void transpose_into_dw(const float* transposed) const;
  [[nodiscard]] PatchArgs patch_args(std::byte* x) const;
  [[nodiscard]] bool in_pairs() const { return values_per_float == 2; }

  CommonScratch common_;
  /// The first copy is dw itself, unless that is transposed or its rows need padding.
  Index copies_ = 0, first_in_scratch_;
  ScratchBuffers copies_at_;
  Index packed_at_ = 0;
  PackedFilter packed_;
};

[[nodiscard]] OwnConvolution direct_by_pixels(const Direct& direct);
[[nodiscard]] OwnConvolution direct_in_stages(const Direct& direct);

}  // namespace residua::cpu
