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
        parts_(parts_for(problem.y.n * problem.y.h, divide_up(4096, problem.y.w))),
        common_(problem, parts_, plan_) {
    const Index threads = thread_count();
    strip_at_ = plan_.take(threads, columns_ * column_floats_ + most_strip_channels);
    x_at_ = plan_.take(threads, column_floats_ * problem.x.w);
    line_at_ = plan_.take(threads, problem.y.w * outputs_);
    filters_at_ = plan_.take(makes_dw_ ? parts_ : 1, patch_size_ * outputs_);
  }

  [[nodiscard]] Index scratch_bytes() const { return plan_.bytes(); }

  [[nodiscard]] Kernel bind(const ConvStreams& streams) const {
    Strips bound = *this;
    bound.at_ = common_.complete(streams);
    return [bound] { bound.run(); };
  }

 private:
  [[nodiscard]] float* buffer(ScratchBuffers buffers) const {
    return at_.scratch_at(buffers[thread_index()]);
  }
  [[nodiscard]] float* filters(Index copy) const { return at_.scratch_at(filters_at_[copy]); }

  void run() const {
    if (!makes_dw_) pack_filters(common_.rounded_filter(at_));
    parallel_parts(parts_, [&](Index part) {
      at_.sink.begin(part);
      const Range own = share_of(problem_.y.n * problem_.y.h, part, parts_);
      for (Index line = own.begin; line < own.end; ++line) {
        fill_strip(line, buffer(strip_at_));
        const Range pixels{line * problem_.y.w, (line + 1) * problem_.y.w};
        const Range next{pixels.end, std::min(line + 2, own.end) * problem_.y.w};
        if (makes_dw_) {
          add_to_gradient(pixels, next, part, line == own.begin);
        } else {
          convolve(pixels, next, part);
        }
      }
    });
    at_.sink.end(parts_);
    if (makes_dw_) parallel_for(outputs_, [&](Range outputs) { add_copies(outputs); });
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

  void pack_filters(const float* w) const {
    float* packed = filters(0);
    for (Index output = 0; output < outputs_; ++output) {
      const PackedPiece place(patch_size_, outputs_, output / column_unit, panel_width());
      for_each_weight([&](Index k, Index in_filter) {
        packed[place.start + k * place.stride + output % column_unit] =
            w[output * patch_size_ + in_filter];
      });
    }
  }

  void add_copies(Range outputs) const {
    for (Index output = outputs.begin; output < outputs.end; ++output) {
      for_each_weight([&](Index k, Index in_filter) {
        float sum = 0;
        for (Index part = 0; part < parts_; ++part) sum += filters(part)[k * outputs_ + output];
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
    const Index top_pixel = (line / problem_.y.h * x.h + top) * x.w;
    const Range under{top_pixel + rows.begin * x.w, top_pixel + rows.end * x.w};
    const float* first = rows.size() > 0 ? at_.x.rows(under, under, buffer(x_at_)) : nullptr;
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
    at_.sink.read_all_ahead(next, ahead);
    float* y = at_.sink.place_for(pixels.begin, buffer(line_at_));
    multiply({pixels.size(), outputs_, patch_size_, buffer(strip_at_), patch_step(), 1, filters(0),
              0, y, outputs_},
             ahead);
    at_.sink.store(pixels, {y, outputs_});
    at_.sink.finish(pixels, part);
  }

  void add_to_gradient(Range pixels, Range next, Index part, bool first) const {
    const float* dy = at_.dy.rows(pixels, pixels, buffer(line_at_));
    ReadAhead ahead;
    at_.dy.read_ahead(next, ahead);
    multiply({patch_size_, outputs_, pixels.size(), buffer(strip_at_), 1, patch_step(), dy,
              outputs_, filters(part), outputs_, !first},
             ahead);
  }

  ConvProblem problem_;
  bool makes_dw_;
  Index outputs_, patch_size_;
  /// These are the length of a strip's column, and the number of its columns.
  Index column_floats_, columns_;
  Index parts_;
  ScratchPlan plan_;
  CommonScratch common_;
  /// Each thread has a strip, the lines of x under it, and a line of y or dy.
  ScratchBuffers strip_at_, x_at_, line_at_;
  /// This holds the packed filters, or each part's copy of their gradients.
  ScratchBuffers filters_at_;
  ConvStreams at_;
};

}  // namespace

bool suits_strips(const ConvProblem& problem) {
  const Shape y = problem.y;
  // Larger filters and lines would not stay in the cache.
  return problem.direction != op::ConvDirection::data_gradient &&
         problem.x.c <= most_strip_channels && problem.window != Window{} &&
         y.c % column_unit == 0 && y.w >= 16 && problem.w.elements() <= 1 << 15 &&
         y.w * y.c <= 1 << 17;
}

OwnConvolution strip_convolution(const ConvProblem& problem) {
  const Strips strips(problem);
  return {"residua strips", strips.scratch_bytes(),
          [strips](const ConvStreams& streams) { return strips.bind(streams); }};
}

}  // namespace residua::cpu
