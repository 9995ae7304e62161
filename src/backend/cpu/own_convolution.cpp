#include "backend/cpu/own_convolution.h"

#include "base/parallel.h"

namespace residua::cpu {

CommonScratch::CommonScratch(const ConvProblem& problem, Index parts, ScratchPlan& plan)
    : type_(problem.type), filter_size_(problem.w.elements()) {
  const Index channels =
      problem.direction == op::ConvDirection::forward ? problem.y.c : problem.x.c;
  sums_at_ = plan.take(ChannelSums::scratch_bytes(channels, parts) / size_of(DType::f32));
  filter_at_ = plan.take(type_ == DType::f32 ? 0 : filter_size_);
}

ConvStreams CommonScratch::complete(ConvStreams streams) const {
  streams.sink.partial = {streams.sink.result.channels,
                          reinterpret_cast<std::byte*>(streams.scratch_at(sums_at_))};
  return streams;
}

const float* CommonScratch::rounded_filter(const ConvStreams& streams) const {
  if (type_ == DType::f32) return streams.w;
  constexpr Index piece = 4096;
  float* rounded = streams.scratch_at(filter_at_);
  parallel_for(divide_up(filter_size_, piece), [&](Range pieces) {
    std::array<std::uint16_t, piece> narrow;  // NOLINT(*-member-init)
    for (Index first = pieces.begin * piece; first < pieces.end * piece; first += piece) {
      const Range some{0, std::min(piece, filter_size_ - first)};
      convert(DType::f32, streams.w + first, type_, narrow.data(), some);
      convert(type_, narrow.data(), DType::f32, rounded + first, some);
    }
  });
  return rounded;
}

const float* CommonScratch::narrowed_filter(const ConvStreams& streams) const {
  float* narrowed = streams.scratch_at(filter_at_);
  parallel_for(filter_size_,
               [&](Range some) { convert(DType::f32, streams.w, type_, narrowed, some); });
  return narrowed;
}

}  // namespace residua::cpu
