// Grouped and depthwise convolution, a line at a time. Each part is a run of the result's lines,
// and keeps the few lines under their windows in a ring, with zeros on both sides. So each line of
// the input is computed once, however many windows meet it, and the kernels need no code for
// borders.
//
// Going forward the ring holds x. Going backward it holds dy, spread out by the stride with zeros
// in between. Then dx is a convolution of the ring with the mirrored taps at stride 1, and dw the
// correlation of the same ring with x. Each part sums dw into a copy of its own, and the copies
// are added in a fixed order.
#include <bit>
#include <cstring>

#include "backend/cpu/grouped.h"
#include "backend/cpu/own_convolution.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

class Grouped {
 public:
  Grouped(const ConvProblem& problem, bool both_gradients)
      : problem_(problem),
        forward_(problem.direction == op::ConvDirection::forward),
        makes_dw_(problem.direction == op::ConvDirection::weight_gradient),
        makes_result_(!makes_dw_ || both_gradients),
        down_(problem.window.vertical),
        across_(problem.window.horizontal),
        source_(forward_ ? problem.x : problem.y),
        result_(forward_ ? problem.y : problem.x),
        channels_(problem.x.c),
        group_size_(channels_ / problem.groups),
        row_floats_(round_up(channels_, grouped::vector_unit) * group_size_ * across_.kernel),
        step_(forward_ ? across_.stride : 1),
        spread_(forward_ ? 1 : across_.stride),
        margin_(forward_ ? across_.pad_before : across_.kernel - 1 - across_.pad_before),
        // A part fetches a few lines that its neighbour fetches too, and has its own copy of dw.
        parts_(parts_for(result_.n * result_.h, 64 * group_size_)),
        common_(problem, parts_, plan_) {
    const Index read = (round_up(result_.w, grouped::tile) - 1) * step_ + across_.kernel;
    slot_floats_ = ScratchPlan::padded(std::max(read, margin_ + source_.w * spread_) * channels_);
    const Index threads = thread_count();
    filter_at_ = plan_.take(problem.cache == nullptr ? filter_floats() : 0);
    ring_at_ = plan_.take(threads, down_.kernel * slot_floats_);
    line_at_ = plan_.take(threads, std::max(source_.w, result_.w) * channels_);
    recent_dw_at_ = plan_.take(threads, makes_dw_ ? filter_floats() : 0);
    total_dw_at_ = plan_.take(parts_, makes_dw_ ? filter_floats() : 0);
  }

  [[nodiscard]] Index scratch_bytes() const { return plan_.bytes(); }

  [[nodiscard]] Kernel bind(const ConvStreams& streams) const {
    Grouped bound = *this;
    bound.at_ = common_.complete(streams);
    bound.packed_ = PackedFilter(problem_, streams.w, filter_floats() * size_of(DType::f32),
                                 streams.scratch_at(filter_at_));
    return [bound] { bound.run(); };
  }

 private:
  [[nodiscard]] Index filter_floats() const { return down_.kernel * row_floats_; }

  [[nodiscard]] float* buffer(ScratchBuffers buffers) const {
    return at_.scratch_at(buffers[thread_index()]);
  }

  /// Calls `work` on all threads with each weight's place in the filter and in the kernels' layout.
  /// Going backward that is mirrored, and joins a group's outputs to an input.
  template <class Work>
  void for_each_weight(const Work& work) const {
    const Index kernel = across_.kernel;
    parallel_for(divide_up(channels_, grouped::vector_unit), [&](Range vectors) {
      const Index end = std::min(vectors.end * grouped::vector_unit, channels_);
      for (Index output = vectors.begin * grouped::vector_unit; output < end; ++output) {
        const Index group = output & -group_size_;
        Index in_filter = output * down_.kernel * kernel * group_size_;
        for (Index row = 0; row < down_.kernel; ++row) {
          for (Index tap = 0; tap < kernel; ++tap) {
            for (Index input = 0; input < group_size_; ++input) {
              work(in_filter++,
                   row * row_floats_ +
                       (forward_ ? grouped::weight_at(kernel, group_size_, output, input, tap)
                                 : grouped::weight_at(kernel, group_size_, group + input,
                                                      output - group, kernel - 1 - tap)));
            }
          }
        }
      }
    });
  }

  void run() const {
    if (makes_result_ && packed_.needs_packing()) {
      for_each_weight([w = common_.rounded_filter(at_), packed = packed_.floats()](
                          Index in_filter, Index place) { packed[place] = w[in_filter]; });
    }
    parallel_parts(parts_, [&](Index part) { run_part(part); });
    at_.sink.end(parts_);
    if (!makes_dw_) return;
    parallel_for(filter_floats() / grouped::vector_unit, [&](Range vectors) {
      const Index first = vectors.begin * grouped::vector_unit;
      for (Index part = 1; part < parts_; ++part)
        add_floats(total_dw(part) + first, total_dw(0) + first,
                   vectors.size() * grouped::vector_unit);
    });
    for_each_weight([dw = at_.dw, total = total_dw(0)](Index in_filter, Index place) {
      dw[in_filter] = total[place];
    });
  }

  [[nodiscard]] float* total_dw(Index part) const { return at_.scratch_at(total_dw_at_[part]); }

  static void add_floats(const float* from, float* to, Index count) {
    copy_rows({DType::f32, from, 0, DType::f32, to, 0, count, /*adds=*/true}, 1);
  }

  void run_part(Index part) const {
    at_.sink.begin(part);
    std::fill_n(buffer(ring_at_), down_.kernel * slot_floats_, 0.0F);
    const Index dw_floats = makes_dw_ ? filter_floats() : 0;
    std::fill_n(total_dw(part), dw_floats, 0.0F);
    // Summing a few thousand pixels by themselves keeps the rounding error of a large batch small.
    const Index lines_per_sum = round_up(divide_up(2048, result_.w), result_.h);
    const Range own = share_of(result_.n * result_.h, part, parts_);
    for (Index first = own.begin; first < own.end;) {
      std::fill_n(buffer(recent_dw_at_), dw_floats, 0.0F);
      for (const Index stop = std::min(own.end, first + lines_per_sum); first < stop;) {
        const Index image = first / result_.h;
        const Index end = std::min(own.end, (image + 1) * result_.h);
        run_lines(image, {first - image * result_.h, end - image * result_.h}, part);
        first = end;
      }
      add_floats(buffer(recent_dw_at_), total_dw(part), dw_floats);
    }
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
    // Neighbouring parts both compute the source's lines that they share. Only the one that owns
    // a line stores it and its mask.
    const Index owned_end = lines.end == result_.h ? source_.h : first_needed(lines.end);
    Index fetched = first_needed(lines.begin);
    const auto fetch_up_to = [&](Index end) {
      for (; fetched < std::min(end, source_.h); ++fetched)
        fetch(image, fetched, fetched < owned_end);
    };
    // The epilogue's sums have a cost for each call, so it takes several short lines at once.
    constexpr Index least_pixels = 48;
    Index finished = (image * result_.h + lines.begin) * result_.w;
    for (Index line = lines.begin; line < lines.end; ++line) {
      fetch_up_to(end_needed(line));
      const Index first = (image * result_.h + line) * result_.w;
      const Range pixels{first, first + result_.w};
      const grouped::Line window = window_of(line);
      if (makes_result_) {
        float* result = at_.sink.place_for(first, buffer(line_at_));
        convolve(window, packed_.floats(), result);
        at_.sink.store(pixels, {result, channels_});
      }
      if (makes_dw_)
        correlate(window, at_.x.rows(pixels, pixels, buffer(line_at_)), buffer(recent_dw_at_));
      if (makes_result_ && (pixels.end - finished >= least_pixels || line + 1 == lines.end))
        at_.sink.finish({std::exchange(finished, pixels.end), pixels.end}, part);
    }
    fetch_up_to(owned_end);
  }

  [[nodiscard]] float* slot(Index line) const {
    return buffer(ring_at_) + line % down_.kernel * slot_floats_;
  }

  void fetch(Index image, Index line, bool owned) const {
    const Index first = (image * source_.h + line) * source_.w;
    const Range pixels{first, first + source_.w};
    float* place = slot(line) + margin_ * channels_;
    const float* values = (forward_ ? at_.x : at_.dy)
                              .rows(pixels, owned ? pixels : Range{first, first},
                                    spread_ == 1 ? place : buffer(line_at_));
    if (values == place) return;
    const Index run = spread_ == 1 ? source_.w : 1;
    for (Index w = 0; w < source_.w; w += run)
      std::memcpy(place + w * spread_ * channels_, values + w * channels_,
                  run * channels_ * sizeof(float));
  }

  [[nodiscard]] grouped::Line window_of(Index line) const {
    grouped::Line window{result_.w, channels_, across_.kernel, step_, group_size_};
    for (Index row = 0; row < down_.kernel; ++row) {
      const Index source = forward_ ? down_.source(line, row) : down_.target(line, row, source_.h);
      if (source < 0 || source >= source_.h) continue;
      window.padded[window.rows] = slot(source);
      window.taps_at[window.rows++] = row * row_floats_;
    }
    return window;
  }

  ConvProblem problem_;
  /// The result is y or dx, and the source, which the ring holds, is x or dy.
  bool forward_, makes_dw_, makes_result_;
  Axis down_, across_;
  Shape source_, result_;
  Index channels_, group_size_;
  /// A row of taps takes so many floats in the kernels' layout.
  Index row_floats_;
  /// In a slot of the ring, the windows lie `step_` pixels apart, and the source's pixels `spread_`
  /// apart after a `margin_` of zeros.
  Index step_, spread_, margin_;
  Index parts_;
  ScratchPlan plan_;
  CommonScratch common_;
  Index slot_floats_ = 0, filter_at_ = 0;
  /// Each part has its total of dw, and each thread has the others.
  ScratchBuffers ring_at_, line_at_, recent_dw_at_, total_dw_at_;
  ConvStreams at_;
  PackedFilter packed_;
};

}  // namespace

bool suits_grouped(const ConvProblem& problem) {
  constexpr Index largest_group = 32;
  const auto [down, across] = problem.window;
  const Index group_size = problem.x.c / problem.groups;
  const bool has_kernel =
      across.kernel == 3 || (group_size == 1 && (across.kernel == 5 || across.kernel == 7));
  return has_kernel && across.stride <= 2 && down.kernel <= grouped::max_kernel &&
         problem.x.c == problem.y.c && problem.x.c % grouped::channel_unit == 0 &&
         group_size <= largest_group && std::has_single_bit(static_cast<unsigned>(group_size));
}

OwnConvolution grouped_convolution(const ConvProblem& problem, bool both_gradients) {
  const Grouped planned(problem, both_gradients);
  return {problem.groups == problem.x.c ? "residua depthwise" : "residua grouped",
          planned.scratch_bytes(),
          [planned](const ConvStreams& streams) { return planned.bind(streams); }};
}

}  // namespace residua::cpu
