// Convolution for a first layer, whose few channels make patches too short to gather one by one.
//
// For each line of y, the lines of x under it are copied into a strip, ordered by column, line and
// channel. In a strip each patch is one run of values that overlaps its neighbours, so the product
// reads the patches in place, at a fixed stride. The filters are reordered to match.
#include <cstring>

#include "backend/cpu/own_convolution.h"
#include "backend/cpu/product.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

class Strips {
 public:
  explicit Strips(const ConvProblem& problem)
      : problem_(problem),
        makes_dw_(problem.direction == op::ConvDirection::weight_gradient),
        outputs_(problem.y.c),
        patch_size_(problem.w.elements() / outputs_),
        column_floats_(problem.window.vertical.kernel * problem.x.c),
        columns_((problem.y.w - 1) * problem.window.horizontal.stride +
                 problem.window.horizontal.kernel),
        parts_(thread_count()) {
    ScratchPlan each;
    strip_at_ = each.take(columns_ * column_floats_ + most_strip_channels);
    dy_at_ = each.take(makes_dw_ ? problem.y.w * outputs_ : 0);
    filters_at_ = each.take(patch_size_ * outputs_);
    part_floats_ = each.take(0);
  }

  [[nodiscard]] Index scratch_bytes() const { return parts_ * part_floats_ * size_of(DType::f32); }

  [[nodiscard]] Kernel bind(const ConvStreams& streams) const {
    Strips bound = *this;
    bound.at_ = streams;
    return [bound] { bound.run(); };
  }

 private:
  [[nodiscard]] float* buffer(Index part, Index which) const {
    return reinterpret_cast<float*>(at_.scratch) + part * part_floats_ + which;
  }

  void run() const {
    at_.result.begin(parts_);
    parallel_parts(parts_, [&](Index part) {
      if (!makes_dw_) pack_filters(buffer(part, filters_at_));
      const Range own = share_of(problem_.y.n * problem_.y.h, part, parts_);
      for (Index line = own.begin; line < own.end; ++line) {
        fill_strip(line, buffer(part, strip_at_));
        const Range pixels{line * problem_.y.w, (line + 1) * problem_.y.w};
        const Range next{pixels.end, std::min(line + 2, own.end) * problem_.y.w};
        if (makes_dw_) {
          add_to_gradient(pixels, next, part, line == own.begin);
        } else {
          convolve(pixels, next, part);
        }
      }
    });
    at_.result.end(parts_);
    if (makes_dw_) parallel_for(outputs_, [&](Range filters) { add_copies(filters); });
  }

  /// Calls `work` for each of a filter's weights, with its index in a strip's patch and in the
  /// filter.
  template <class Work>
  void for_each_weight(const Work& work) const {
    const auto [down, across] = problem_.window;
    for (Index column = 0, k = 0; column < across.kernel; ++column) {
      for (Index row = 0; row < down.kernel; ++row) {
        for (Index c = 0; c < problem_.x.c; ++c)
          work(k++, (row * across.kernel + column) * problem_.x.c + c);
      }
    }
  }

  void pack_filters(float* packed) const {
    for (Index output = 0; output < outputs_; ++output) {
      const PackedPiece place(patch_size_, outputs_, output / column_unit, panel_width());
      for_each_weight([&](Index k, Index in_filter) {
        packed[place.start + k * place.stride + output % column_unit] =
            at_.w[output * patch_size_ + in_filter];
      });
    }
  }

  void add_copies(Range filters) const {
    for (Index output = filters.begin; output < filters.end; ++output) {
      for_each_weight([&](Index k, Index in_filter) {
        float sum = 0;
        for (Index part = 0; part < parts_; ++part)
          sum += buffer(part, filters_at_)[k * outputs_ + output];
        at_.dw[output * patch_size_ + in_filter] = sum;
      });
    }
  }

  void fill_strip(Index line, float* strip) const {
    const auto [down, across] = problem_.window;
    const Shape x = problem_.x;
    const Index top = down.source(line % problem_.y.h, 0);
    const Range rows{std::max<Index>(-top, 0), std::min(down.kernel, x.h - top)};
    const Index line_floats = x.w * x.c;
    const float* first =
        at_.x.stored + (line / problem_.y.h * x.h + top + rows.begin) * line_floats;
    // A copy of a fixed size is one instruction. With fewer channels it writes too much, but the
    // next copy overwrites the excess. Near the end of a line it would also read too far.
    const Index last_quick =
        rows.size() == down.kernel ? x.w - divide_up(most_strip_channels, x.c) : -1;
    for (Index column = -across.pad_before, end = column + columns_, step = column_floats_;
         column < end; ++column, strip += step) {
      if (column >= 0 && column <= last_quick) {
        for (Index row = 0; row < rows.end; ++row) {
          std::memcpy(strip + row * x.c, first + row * line_floats + column * x.c,
                      most_strip_channels * sizeof(float));
        }
        continue;
      }
      std::fill_n(strip, step, 0.0F);
      for (Index row = 0; column >= 0 && column < x.w && row < rows.size(); ++row) {
        for (Index c = 0; c < x.c; ++c)
          strip[(rows.begin + row) * x.c + c] = first[row * line_floats + column * x.c + c];
      }
    }
  }

  [[nodiscard]] Index patch_step() const {
    return problem_.window.horizontal.stride * column_floats_;
  }

  static void multiply(const Product& product, ReadAhead& ahead) {
    ahead.spread_over(product.work());
    multiply_blocks(product, ahead);
  }

  void convolve(Range pixels, Range next, Index part) const {
    ReadAhead ahead;
    at_.result.read_ahead(pixels, ahead);
    ahead.add(at_.result.values + next.begin * outputs_,
              next.size() * outputs_ * size_of(DType::f32));
    multiply({pixels.size(), outputs_, patch_size_, buffer(part, strip_at_), patch_step(), 1,
              buffer(part, filters_at_), 0, at_.result.values + pixels.begin * outputs_, outputs_},
             ahead);
    at_.result.finish(pixels, part);
  }

  void add_to_gradient(Range pixels, Range next, Index part, bool first) const {
    const float* dy = at_.dy.rows(pixels, pixels, buffer(part, dy_at_));
    ReadAhead ahead;
    at_.dy.read_ahead(next, ahead);
    multiply({patch_size_, outputs_, pixels.size(), buffer(part, strip_at_), 1, patch_step(), dy,
              outputs_, buffer(part, filters_at_), outputs_, !first},
             ahead);
  }

  ConvProblem problem_;
  bool makes_dw_;
  Index outputs_, patch_size_;
  /// These are the length of a strip's column, and the number of its columns.
  Index column_floats_, columns_;
  Index parts_;
  /// These are offsets in a thread's scratch. Each has its own copy of the filters, or of their
  /// gradients.
  Index strip_at_ = 0, dy_at_ = 0, filters_at_ = 0, part_floats_ = 0;
  ConvStreams at_;
};

}  // namespace

bool suits_strips(const ConvProblem& problem) {
  const Shape y = problem.y;
  // Larger filters and lines would not stay in the cache.
  return problem.direction != op::ConvDirection::data_gradient &&
         problem.x.c <= most_strip_channels && problem.window != Window{} &&
         y.c % column_unit == 0 && y.w >= 16 && y.n * y.h >= thread_count() &&
         problem.w.elements() <= 1 << 15 && y.w * y.c <= 1 << 17;
}

OwnConvolution strip_convolution(const ConvProblem& problem) {
  const Strips strips(problem);
  return {"residua strips", strips.scratch_bytes(),
          [strips](const ConvStreams& streams) { return strips.bind(streams); }};
}

}  // namespace residua::cpu
