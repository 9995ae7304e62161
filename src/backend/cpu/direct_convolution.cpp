// Convolution as matrix products over blocks of y's pixels. A patch is the values of x under one
// pixel's window, so for a 1x1 window at stride 1 the patches are x itself.
//
// For each block, y = patches w', dx = dy w, and dw += dy' patches. Each thread takes a run of the
// pixels, so threads never share a part of y or dx. They do share dw, so each sums into a copy of
// its own, and the copies are added in a fixed order.
#include <cstring>

#include "backend/cpu/own_convolution.h"
#include "backend/cpu/product.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

using enum op::ConvDirection;

bool is_one_pixel(const Window& window) {
  const auto one = [](const Axis& axis) {
    return axis.kernel == 1 && axis.pad_before == 0 && axis.pad_after == 0;
  };
  return one(window.vertical) && one(window.horizontal);
}

/// Tells whether this is inference on so few pixels that the threads had better divide the filters
/// between them.
bool splits_filters(const ConvProblem& problem) {
  const Index pixels = problem.y.rows();
  return problem.cache != nullptr && pixels >= 24 && pixels <= 100 &&
         problem.y.c >= thread_count() * panel_width();
}

class Direct {
 public:
  Direct(const ConvProblem& problem, bool both_gradients)
      : problem_(problem),
        makes_dx_(problem.direction == data_gradient || both_gradients),
        makes_dw_(problem.direction == weight_gradient || both_gradients),
        pointwise_(problem.window == Window{}),
        outputs_(problem.y.c),
        patch_size_(problem.w.elements() / outputs_),
        padded_patch_size_(round_up(patch_size_, column_unit)),
        patch_stride_(ScratchPlan::padded(padded_patch_size_)),
        parts_(thread_count()),
        cold_weights_(problem.w.elements() * size_of(DType::f32) > l2_cache_bytes() / 8),
        splits_filters_(splits_filters(problem)),
        block_(splits_filters_ ? divide_up(problem.y.rows(), parts_) : choose_block()) {
    ScratchPlan each;
    x_buffer_ = each.take(block_ * patch_stride_);
    dy_buffer_ =
        each.take(problem.direction == forward ? 0 : block_ * ScratchPlan::padded(outputs_));
    part_floats_ = each.take(0);
    parts_at_ = plan_.take(parts_ * part_floats_);
    // The first thread writes dw itself, unless its rows need padding.
    first_copy_ = patch_size_ == padded_patch_size_ ? 1 : 0;
    copies_at_ = plan_.take(makes_dw_ ? (parts_ - first_copy_) * outputs_ * padded_patch_size_ : 0);
    packed_at_ = plan_.take(packs() && problem.cache == nullptr ? problem.w.elements() : 0);
  }

  [[nodiscard]] Index scratch_bytes() const { return plan_.bytes(); }

  [[nodiscard]] Kernel bind(const ConvStreams& streams) const {
    Direct bound = *this;
    bound.at_ = streams;
    bound.scratch_ = reinterpret_cast<float*>(streams.scratch);
    bound.packed_ = PackedFilter(problem_, streams.w, problem_.w.elements() * size_of(DType::f32),
                                 bound.scratch_ + packed_at_);
    return [bound] { bound.run(); };
  }

 private:
  [[nodiscard]] bool packs() const { return makes_dx_ || !makes_dw_; }

  /// Returns the pixels in a block: few enough for the L2 cache, but enough to pay for a pass over
  /// the weights.
  [[nodiscard]] Index choose_block() const {
    constexpr Index tile_rows = 24;
    const Index fitting =
        l2_cache_bytes() / 16 / (size_of(DType::f32) * (outputs_ + patch_stride_));
    const Index least = std::max(makes_dw_ ? 126 : 48, cold_weights_ ? 96 : 0);
    const Index own = divide_up(problem_.y.rows(), parts_);
    return round_up(
        divide_up(own, divide_up(own, std::max(fitting / tile_rows * tile_rows, least))), 6);
  }

  void run() const {
    if (packs() && packed_.needs_packing()) {
      const PackArgs args =
          makes_dx_ ? PackArgs{outputs_, patch_size_, at_.w, patch_size_, 1, packed_.floats()}
                    : PackArgs{patch_size_, outputs_, at_.w, 1, patch_size_, packed_.floats()};
      parallel_for(args.columns / column_unit, [&](Range pieces) { pack_panels(args, pieces); });
    }
    at_.result.begin(parts_);
    if (splits_filters_) {
      run_by_filters();
    } else {
      run_by_pixels();
    }
    at_.result.end(parts_);
    if (makes_dw_ && parts_ > first_copy_)
      parallel_for(outputs_, [&](Range filters) { add_copies(filters); });
  }

  void run_by_pixels() const {
    parallel_parts(parts_, [&](Index part) {
      const Range own = share_of(problem_.y.rows(), part, parts_);
      const auto block_from = [&](Index first) {
        return Range{first, std::min(first + block_, own.end)};
      };
      for (Range block = block_from(own.begin); block.size() > 0; block = block_from(block.end)) {
        if (problem_.direction == forward) {
          run_forward(block, block_from(block.end), part);
        } else {
          run_backward(block, block_from(block.end), part, block.begin == own.begin);
        }
      }
    });
  }

  void run_by_filters() const {
    const Index pixels = problem_.y.rows();
    // The threads' buffers are adjacent, and together they hold all patches.
    float* patches = buffer(0, x_buffer_);
    const bool stored = pointwise_ && at_.x.stored != nullptr;
    if (!stored || at_.x.activation) {
      parallel_for(pixels, [&](Range own) {
        std::ignore = patches_in(own, patches + own.begin * patch_stride_);
      });
    }
    const Index panel = panel_width();
    parallel_for(divide_up(outputs_, panel), [&](Range panels) {
      const Index first = panels.begin * panel;
      ReadAhead ahead;
      multiply_blocks({pixels, std::min(panels.end * panel, outputs_) - first, patch_size_,
                       stored ? at_.x.stored : patches, stored ? patch_size_ : patch_stride_, 1,
                       packed_.floats() + first * patch_size_, 0, at_.result.values + first,
                       outputs_, false, true, true},
                      ahead);
    });
    const Index parts = std::min(parts_, pixels);
    parallel_parts(parts,
                   [&](Index part) { at_.result.finish(share_of(pixels, part, parts), part); });
  }

  [[nodiscard]] float* buffer(Index part, Index which) const {
    return scratch_ + parts_at_ + part * part_floats_ + which;
  }

  [[nodiscard]] float* dw_of(Index part) const {
    return part < first_copy_
               ? at_.dw
               : scratch_ + copies_at_ + (part - first_copy_) * outputs_ * padded_patch_size_;
  }

  [[nodiscard]] Matrix patches_in(Range block, float* place) const {
    if (pointwise_) return at_.x.matrix(block, place, patch_stride_ - patch_size_);
    gather_patches({problem_.window, problem_.x, problem_.y, at_.x.stored, patch_stride_}, block,
                   place);
    return {place, patch_stride_, false};
  }

  /// Estimates which pixels of x lie under a block of y. It is exact enough for prefetching.
  [[nodiscard]] Range x_under(Range block) const {
    const auto position = [&](Index pixel) {
      return pixel * problem_.x.rows() / problem_.y.rows();
    };
    return {position(block.begin), position(block.end)};
  }

  void read_x_ahead(Range block, ReadAhead& ahead) const {
    // A strided 1x1 window skips most of x, so prefetching all of it would be a waste.
    if (pointwise_ || !is_one_pixel(problem_.window)) at_.x.read_ahead(x_under(block), ahead);
  }

  static void run_product(Product product, ReadAhead& ahead) {
    ahead.spread_over(product.work());
    // The weight gradient, whose a is transposed, takes only so many filters at a time that their
    // part of dy stays in the L2 cache while the panels pass.
    const Index pieces =
        product.a_row == 1
            ? divide_up(product.rows * product.depth * size_of(DType::f32), l2_cache_bytes() / 8)
            : 1;
    const Index rows = round_up(divide_up(product.rows, pieces), 48);
    for (Index left = product.rows; left > 0; left -= rows) {
      product.rows = std::min(left, rows);
      multiply_blocks(product, ahead);
      if (left <= rows) break;
      product.a += rows;
      product.c += rows * product.c_row;
    }
  }

  void run_forward(Range block, Range next, Index part) const {
    ReadAhead ahead;
    at_.result.read_ahead(block, ahead);
    read_x_ahead(next, ahead);
    const Matrix x = patches_in(block, buffer(part, x_buffer_));
    run_product({block.size(), outputs_, patch_size_, x.values, x.stride, 1, packed_.floats(), 0,
                 at_.result.values + block.begin * outputs_, outputs_, false, cold_weights_, true},
                ahead);
    at_.result.finish(block, part);
  }

  void run_backward(Range block, Range next, Index part, bool first) const {
    const Matrix dy =
        at_.dy.matrix(block, buffer(part, dy_buffer_), ScratchPlan::padded(outputs_) - outputs_);
    if (makes_dx_) {
      ReadAhead ahead;
      at_.result.read_ahead(block, ahead);
      if (makes_dw_)
        read_x_ahead(block, ahead);
      else
        at_.dy.read_ahead(next, ahead);
      if (!pointwise_)
        ahead.add(at_.result.values + x_under(block).begin * patch_size_,
                  x_under(block).size() * patch_size_ * size_of(DType::f32));
      float* dx =
          pointwise_ ? at_.result.values + block.begin * patch_size_ : buffer(part, x_buffer_);
      run_product(
          {block.size(), patch_size_, outputs_, dy.values, dy.stride, 1, packed_.floats(), 0, dx,
           pointwise_ ? patch_size_ : patch_stride_, at_.result.adds, cold_weights_, pointwise_},
          ahead);
      if (pointwise_)
        at_.result.finish(block, part);
      else
        scatter(block, dx);
    }
    if (!makes_dw_) return;
    ReadAhead ahead;
    at_.dy.read_ahead(next, ahead);
    if (!makes_dx_) read_x_ahead(next, ahead);
    const Matrix x = patches_in(block, buffer(part, x_buffer_));
    run_product({outputs_, padded_patch_size_, block.size(), dy.values, 1, dy.stride, x.values,
                 x.stride, dw_of(part), padded_patch_size_, !first, false, cold_weights_},
                ahead);
  }

  /// Writes dx for a strided 1x1 window. Each of y's pixels owns a cell of stride x stride pixels
  /// of dx, which is zero except for its first pixel.
  void scatter(Range block, const float* values) const {
    const auto [down, across] = problem_.window;
    const Shape x = problem_.x;
    for (Index pixel = block.begin; pixel < block.end; ++pixel, values += patch_stride_) {
      const Index line = pixel / problem_.y.w;
      const Index top = line % problem_.y.h * down.stride;
      const Index left = pixel % problem_.y.w * across.stride;
      const Index width = std::min(across.stride, x.w - left) * x.c;
      float* cell = at_.result.values + ((line / problem_.y.h * x.h + top) * x.w + left) * x.c;
      std::fill(std::copy_n(values, x.c, cell), cell + width, 0.0F);
      for (Index row = 1; row < std::min(down.stride, x.h - top); ++row)
        std::fill_n(cell + row * x.w * x.c, width, 0.0F);
    }
  }

  void add_copies(Range filters) const {
    for (Index filter = filters.begin; filter < filters.end; ++filter) {
      float* sums = at_.dw + filter * patch_size_;
      if (first_copy_ == 0) std::fill_n(sums, patch_size_, 0.0F);
      for (Index part = first_copy_; part < parts_; ++part) {
        const float* copy = dw_of(part) + filter * padded_patch_size_;
#pragma omp simd
        for (Index i = 0; i < patch_size_; ++i) sums[i] += copy[i];
      }
    }
  }

  ConvProblem problem_;
  bool makes_dx_, makes_dw_, pointwise_;
  /// A patch has as many values as a filter. Padded, it has a multiple of `column_unit`.
  Index outputs_, patch_size_, padded_patch_size_;
  Index patch_stride_;
  Index parts_;
  bool cold_weights_, splits_filters_;
  Index block_;
  ScratchPlan plan_;
  /// The buffers are offsets in a thread's part of the scratch, and the `_at_` members in the
  /// whole.
  Index x_buffer_ = 0, dy_buffer_ = 0, part_floats_ = 0;
  Index parts_at_ = 0, first_copy_ = 0, copies_at_ = 0, packed_at_ = 0;
  ConvStreams at_;
  float* scratch_ = nullptr;
  PackedFilter packed_;
};

}  // namespace

bool suits_direct(const ConvProblem& problem) {
  const Index pixels_per_thread = problem.y.rows() / thread_count();
  const Index patch_size = problem.w.elements() / problem.y.c;
  // A thread's block of patches must be a few MiB at most.
  if (problem.y.c % column_unit != 0 || patch_size < column_unit || patch_size > 8192 ||
      (pixels_per_thread < 48 && !splits_filters(problem)))
    return false;
  if (problem.direction == data_gradient)
    return is_one_pixel(problem.window) && patch_size % column_unit == 0;
  // Gathering the patches of a few channels costs more than oneDNN's forward kernel loses.
  if (problem.direction == forward) return problem.x.c >= column_unit;
  // Only gathered patches are padded.
  if (problem.window == Window{} && patch_size % column_unit != 0) return false;
  // With fewer pixels, adding up the threads' copies costs too much.
  return pixels_per_thread >= 128;
}

OwnConvolution direct_convolution(const ConvProblem& problem, bool both_gradients) {
  const Direct direct(problem, both_gradients);
  return {"residua", direct.scratch_bytes(),
          [direct](const ConvStreams& streams) { return direct.bind(streams); }};
}

}  // namespace residua::cpu
