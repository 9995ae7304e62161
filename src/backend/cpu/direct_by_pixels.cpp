// The direct convolution's usual schedule. Each part is a run of pixels, which goes through the
// prologue, the products and the epilogue in blocks that fit the L2 cache. So parts never share any
// of y or dx. They do share dw, so each sums into a copy of its own.
#include "backend/cpu/direct.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

class DirectByPixels : Direct {
 public:
  explicit DirectByPixels(const Direct& direct) : Direct(direct), grains_(pixels / grain) {
    // A block is small enough for the L2 cache, but large enough to pay for a pass over the
    // filters.
    const Index fitting = l2_cache_bytes() / 16 / (size_of(DType::f32) * (outputs + patch_stride));
    // The sparse kernel needs more pixels for that, since it takes less time for each.
    const Index least =
        std::max<Index>(makes_dw ? 126 * values_per_float : 48, cold_filters ? 96 : 0) *
        (forward && skips_zeros ? 2 : 1);
    const Index most = std::max(fitting / tile_rows * tile_rows, least);
    // A part's first block is not prefetched, and its copy of dw must be added to the others.
    const Index least_in_part = makes_dw ? std::max<Index>(8 * most, 4096) : 8 * most;
    parts_ = pixels * outputs * patch_size < least_shared_work
                 ? 1
                 : parts_for(grains_, divide_up(least_in_part, grain));
    const Index own = divide_up(grains_, parts_);
    block_ = divide_up(own, divide_up(own, std::max<Index>(most / grain, 1))) * grain;
    if (grain == 1) block_ = round_up(block_, tile_rows);

    plan_scratch(parts_, parts_);
    patches_at_ = scratch.take(thread_count(), block_ * patch_stride);
    outputs_at_ =
        scratch.take(thread_count(), forward && writes_in_place() ? 0 : block_ * output_stride);
  }

  using Direct::bind;
  [[nodiscard]] Index scratch_bytes() const { return scratch.bytes(); }

  void operator()() const {
    pack_filters();
    parallel_parts(parts_, [&](Index part) { run_part(part); });
    at.sink.end(parts_);
    add_copies();
  }

 private:
  [[nodiscard]] float* patch_buffer() const { return at.scratch_at(patches_at_[thread_index()]); }
  [[nodiscard]] float* output_buffer() const { return at.scratch_at(outputs_at_[thread_index()]); }

  void run_part(Index part) const {
    at.sink.begin(part);
    const Range share = share_of(grains_, part, parts_);
    const auto block_from = [&](Index first) {
      return Range{first, std::min(first + block_, share.end * grain)};
    };
    bool first = true;
    for (Range block = block_from(share.begin * grain); block.size() > 0; first = false) {
      const Range next = block_from(block.end);
      if (forward) {
        run_forward(block, next, part);
      } else {
        run_backward(block, next, part, first);
      }
      block = next;
    }
  }

  void read_x_ahead(Range block, ReadAhead& ahead) const {
    // A strided 1x1 window skips most of x, so prefetching all of it would be a waste.
    if (!pointwise && patch_size == problem.x.c) return;
    // This estimate of the pixels under the block is exact enough for prefetching.
    const auto position = [&](Index pixel) { return pixel * problem.x.rows() / pixels; };
    at.x.read_ahead({position(block.begin), position(block.end)}, ahead);
  }

  /// Makes a block of y or dx, through `buffer` if need be, and runs the epilogue on it.
  void make_result(Range block, FloatRows from, float* buffer, Index stride, Index part,
                   ReadAhead& ahead) const {
    const Range lines = sums_patches ? dx_lines_of(block) : Range{};
    const Range written =
        sums_patches ? Range{lines.begin * problem.x.w, lines.end * problem.x.w} : block;
    if (writes_in_place()) {
      at.sink.read_ahead(written, ahead);
      buffer = at.sink.result.floats(block.begin);
      stride = result_columns;
    } else {
      at.sink.read_all_ahead(written, ahead);
    }
    multiply(result_product(from, block.size(), {0, result_columns}, buffer, stride), ahead);
    if (sums_patches) {
      write_dx(lines, buffer, block.begin);
    } else {
      at.sink.store(block, {buffer, stride});
    }
    at.sink.finish(written, part);
  }

  void run_forward(Range block, Range next, Index part) const {
    ReadAhead ahead;
    read_x_ahead(next, ahead);
    make_result(block, patches_of(block, patch_buffer()), output_buffer(), output_stride, part,
                ahead);
  }

  void run_backward(Range block, Range next, Index part, bool first) const {
    const FloatRows dy = dy_of(block, output_buffer());
    if (makes_result) {
      ReadAhead ahead;
      if (makes_dw) {
        read_x_ahead(block, ahead);
      } else {
        at.dy.read_ahead(next, ahead);
      }
      make_result(block, dy, patch_buffer(), patch_stride, part, ahead);
    }
    if (!makes_dw) return;
    ReadAhead ahead;
    at.dy.read_ahead(next, ahead);
    if (!makes_result) read_x_ahead(next, ahead);
    multiply(dw_product(dw_factors(dy, patches_of(block, patch_buffer())), block.size(),
                        {0, dw_rows}, {0, dw_columns}, part, first),
             ahead);
  }

  Index grains_;
  Index parts_ = 1;
  /// A block has up to this many pixels.
  Index block_ = 0;
  ScratchBuffers patches_at_, outputs_at_;
};

}  // namespace

OwnConvolution direct_by_pixels(const Direct& direct) {
  const DirectByPixels planned(direct);
  return {"residua", planned.scratch_bytes(), [planned](const ConvStreams& streams) -> Kernel {
            DirectByPixels bound = planned;
            bound.bind(streams);
            return bound;
          }};
}

}  // namespace residua::cpu
