// Depthwise convolution, a line at a time. Each thread takes a run of the result's lines, and keeps
// the few lines under their windows in a ring, with zeros on both sides. So each line of the input
// is computed once, however many windows meet it, and the kernels need no code for borders.
//
// Going forward the ring holds x. Going backward it holds dy, spread out by the stride with zeros
// in between. Then dx is a convolution of the ring with the mirrored taps at stride 1, and dw the
// correlation of the same ring with x. Each thread sums dw into a copy of its own, and the copies
// are added in a fixed order.
#include <cstring>

#include "backend/cpu/depthwise.h"
#include "backend/cpu/own_convolution.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

class Depthwise {
 public:
  Depthwise(const ConvProblem& problem, bool both_gradients)
      : forward_(problem.direction == op::ConvDirection::forward),
        makes_dw_(problem.direction == op::ConvDirection::weight_gradient),
        makes_result_(!makes_dw_ || both_gradients),
        down_(problem.window.vertical),
        across_(problem.window.horizontal),
        source_(forward_ ? problem.x : problem.y),
        result_(forward_ ? problem.y : problem.x),
        channels_(problem.x.c),
        taps_(down_.kernel * across_.kernel),
        step_(forward_ ? across_.stride : 1),
        spread_(forward_ ? 1 : across_.stride),
        margin_(forward_ ? across_.pad_before : across_.kernel - 1 - across_.pad_before),
        parts_(std::min<Index>(thread_count(), result_.n * result_.h)) {
    const Index read = (round_up(result_.w, depthwise::tile) - 1) * step_ + across_.kernel;
    slot_floats_ = ScratchPlan::padded(std::max(read, margin_ + source_.w * spread_) * channels_);
    ScratchPlan each;
    ring_ = each.take(down_.kernel * slot_floats_);
    line_buffer_ = each.take(std::max(source_.w, result_.w) * channels_);
    recent_dw_ = each.take(makes_dw_ ? taps_ * channels_ : 0);
    total_dw_ = each.take(makes_dw_ ? taps_ * channels_ : 0);
    part_floats_ = each.take(0);
    filter_at_ = plan_.take(taps_ * channels_);
    parts_at_ = plan_.take(parts_ * part_floats_);
  }

  [[nodiscard]] Index scratch_bytes() const { return plan_.bytes(); }

  [[nodiscard]] Kernel bind(const ConvStreams& streams) const {
    Depthwise bound = *this;
    bound.at_ = streams;
    bound.scratch_ = reinterpret_cast<float*>(streams.scratch);
    return [bound] { bound.run(); };
  }

 private:
  /// Returns where a tap of the filter lies in the kernels' layout, which is mirrored going
  /// backward.
  [[nodiscard]] Index packed_at(Index tap) const {
    const Index column = tap % across_.kernel;
    return (forward_ ? tap : tap - column + across_.kernel - 1 - column) * channels_;
  }

  [[nodiscard]] float* buffer(Index part, Index which) const {
    return scratch_ + parts_at_ + part * part_floats_ + which;
  }

  void run() const {
    for (Index tap = 0; makes_result_ && tap < taps_; ++tap) {
      float* packed = scratch_ + filter_at_ + packed_at(tap);
      for (Index c = 0; c < channels_; ++c) packed[c] = at_.w[c * taps_ + tap];
    }
    at_.result.begin(parts_);
    parallel_parts(parts_, [&](Index part) {
      std::fill_n(buffer(part, 0), part_floats_, 0.0F);
      const Range own = share_of(result_.n * result_.h, part, parts_);
      for (Index first = own.begin; first < own.end;) {
        const Index image = first / result_.h;
        const Index end = std::min(own.end, (image + 1) * result_.h);
        run_lines(image, {first - image * result_.h, end - image * result_.h}, part);
        first = end;
      }
    });
    at_.result.end(parts_);
    if (makes_dw_) parallel_for(channels_, [&](Range channels) { add_copies(channels); });
  }

  /// Returns the first line of the source that the result's `line` or a later one needs.
  [[nodiscard]] Index first_needed(Index line) const {
    if (forward_) return std::max<Index>(down_.source(line, 0), 0);
    return divide_up(std::max<Index>(line + down_.pad_before - down_.kernel + 1, 0), down_.stride);
  }

  /// Returns the end of the source's lines that the result's `line` or an earlier one needs.
  [[nodiscard]] Index end_needed(Index line) const {
    return std::min(source_.h, forward_ ? down_.source(line, down_.kernel)
                                        : (line + down_.pad_before) / down_.stride + 1);
  }

  void run_lines(Index image, Range lines, Index part) const {
    // Neighbouring threads both compute the source's lines that they share. Only the one that owns
    // a line stores it and its mask.
    const Index owned_end = lines.end == result_.h ? source_.h : first_needed(lines.end);
    Index fetched = first_needed(lines.begin);
    const auto fetch_up_to = [&](Index end) {
      for (; fetched < std::min(end, source_.h); ++fetched)
        fetch(image, fetched, fetched < owned_end, part);
    };
    // The epilogue's sums have a cost for each call, so it takes several short lines at once.
    constexpr Index least_pixels = 48;
    Index finished = (image * result_.h + lines.begin) * result_.w;
    for (Index line = lines.begin; line < lines.end; ++line) {
      fetch_up_to(end_needed(line));
      const Index first = (image * result_.h + line) * result_.w;
      const Range pixels{first, first + result_.w};
      const depthwise::Line window = window_of(line, part);
      if (makes_result_)
        convolve(window, scratch_ + filter_at_, at_.result.values + first * channels_);
      if (makes_dw_)
        correlate(window, at_.x.rows(pixels, pixels, buffer(part, line_buffer_)),
                  buffer(part, recent_dw_));
      if (makes_result_ && (pixels.end - finished >= least_pixels || line + 1 == lines.end))
        at_.result.finish({std::exchange(finished, pixels.end), pixels.end}, part);
    }
    fetch_up_to(owned_end);
    // Summing each image by itself keeps the rounding error of a large batch's sum small.
    for (Index i = 0; makes_dw_ && i < taps_ * channels_; ++i)
      buffer(part, total_dw_)[i] += std::exchange(buffer(part, recent_dw_)[i], 0.0F);
  }

  [[nodiscard]] float* slot(Index line, Index part) const {
    return buffer(part, ring_) + line % down_.kernel * slot_floats_;
  }

  void fetch(Index image, Index line, bool owned, Index part) const {
    const Index first = (image * source_.h + line) * source_.w;
    const Range pixels{first, first + source_.w};
    float* place = slot(line, part) + margin_ * channels_;
    const float* values = (forward_ ? at_.x : at_.dy)
                              .rows(pixels, owned ? pixels : Range{first, first},
                                    spread_ == 1 ? place : buffer(part, line_buffer_));
    if (values == place) return;
    const Index run = spread_ == 1 ? source_.w : 1;
    for (Index w = 0; w < source_.w; w += run)
      std::memcpy(place + w * spread_ * channels_, values + w * channels_,
                  run * channels_ * sizeof(float));
  }

  [[nodiscard]] depthwise::Line window_of(Index line, Index part) const {
    depthwise::Line window{result_.w, channels_, across_.kernel, step_};
    for (Index row = 0; row < down_.kernel; ++row) {
      const Index source = forward_ ? down_.source(line, row) : down_.target(line, row, source_.h);
      if (source < 0 || source >= source_.h) continue;
      window.padded[window.rows] = slot(source, part);
      window.taps_at[window.rows++] = row * across_.kernel * channels_;
    }
    return window;
  }

  void add_copies(Range channels) const {
    for (Index tap = 0; tap < taps_; ++tap) {
      const Index packed = total_dw_ + packed_at(tap);
      for (Index c = channels.begin; c < channels.end; ++c) {
        float sum = 0;
        for (Index part = 0; part < parts_; ++part) sum += buffer(part, packed)[c];
        at_.dw[c * taps_ + tap] = sum;
      }
    }
  }

  /// The result is y or dx, and the source, which the ring holds, is x or dy.
  bool forward_, makes_dw_, makes_result_;
  Axis down_, across_;
  Shape source_, result_;
  Index channels_, taps_;
  /// In a slot of the ring, the windows lie `step_` pixels apart, and the source's pixels `spread_`
  /// apart after a `margin_` of zeros.
  Index step_, spread_, margin_;
  Index parts_;
  ScratchPlan plan_;
  /// The buffers are offsets in a thread's part of the scratch, and the `_at_` members in the
  /// whole.
  Index slot_floats_ = 0, ring_ = 0, line_buffer_ = 0, recent_dw_ = 0, total_dw_ = 0;
  Index part_floats_ = 0, filter_at_ = 0, parts_at_ = 0;
  ConvStreams at_;
  float* scratch_ = nullptr;
};

}  // namespace

bool suits_depthwise(const ConvProblem& problem) {
  const auto [down, across] = problem.window;
  return problem.groups == problem.x.c && problem.groups == problem.y.c &&
         problem.groups % depthwise::channel_unit == 0 && down.kernel <= depthwise::max_kernel &&
         (across.kernel == 3 || across.kernel == 5 || across.kernel == 7) && across.stride <= 2;
}

OwnConvolution depthwise_convolution(const ConvProblem& problem, bool both_gradients) {
  const Depthwise depthwise(problem, both_gradients);
  return {"residua depthwise", depthwise.scratch_bytes(),
          [depthwise](const ConvStreams& streams) { return depthwise.bind(streams); }};
}

}  // namespace residua::cpu
