// Our own convolutions, which need AVX2. They add in fp32, whatever type the tensors have. Each
// serves only the problems that its `suits` function accepts.
#pragma once

#include "backend/convolution.h"
#include "backend/cpu/rows.h"

namespace residua::cpu {

/// A convolution's operands, with the operations that are fused into them. Each direction uses only
/// the members that it needs.
struct ConvStreams {
  RowSource x = {};
  RowSource dy = {};
  /// This receives y in the forward direction, and dx in the backward one. The convolution chooses
  /// the place of its partial sums.
  RowSink sink = {};
  const float* w = nullptr;
  float* dw = nullptr;
  std::byte* scratch = nullptr;

  [[nodiscard]] float* scratch_at(Index offset) const {
    return reinterpret_cast<float*>(scratch) + offset;
  }
};

struct OwnConvolution {
  std::string implementation;
  Index scratch_bytes = 0;
  std::function<Kernel(const ConvStreams&)> bind;
  /// This becomes Launch::tolerance.
  double tolerance = 0;
};

/// The direct convolution multiplies the pixels' patches by the filters. An operation can be fused
/// into x only if the window is 1x1 at stride 1.
[[nodiscard]] bool suits_direct(const ConvProblem& problem);
[[nodiscard]] OwnConvolution direct_convolution(const ConvProblem& problem, bool both_gradients);

/// The strip convolution serves a network's first layer, whose patches are too short to gather one
/// by one. No operation can be fused into x.
inline constexpr Index most_strip_channels = 4;
[[nodiscard]] bool suits_strips(const ConvProblem& problem);
[[nodiscard]] OwnConvolution strip_convolution(const ConvProblem& problem);

/// Winograd's convolution serves 3x3 windows. Operations can be fused into all of its streams.
[[nodiscard]] bool suits_winograd(const ConvProblem& problem);
/// Returns false if the filters alone fit the cache, but not together with their gradients.
[[nodiscard]] bool suits_winograd_for_both_gradients(const ConvProblem& problem);
[[nodiscard]] OwnConvolution winograd_convolution(const ConvProblem& problem, bool both_gradients);

/// The grouped convolution serves layers with few channels in each group, depthwise ones among
/// them, and the others only layers with one group. Operations can be fused into all of its
/// streams.
[[nodiscard]] bool suits_grouped(const ConvProblem& problem);
[[nodiscard]] OwnConvolution grouped_convolution(const ConvProblem& problem, bool both_gradients);

/// A buffer in the scratch, of which there is one for each thread or for each part.
struct ScratchBuffers {
  Index first = 0, stride = 0;

  [[nodiscard]] Index operator[](Index which) const { return first + which * stride; }
};

/// Divides a launch's scratch into buffers. Offsets count floats from its start.
class ScratchPlan {
 public:
  [[nodiscard]] Index take(Index floats) {
    return std::exchange(floats_, floats_ + padded(floats));
  }
  [[nodiscard]] ScratchBuffers take(Index copies, Index floats) {
    return {take(copies * padded(floats)), padded(floats)};
  }
  [[nodiscard]] Index bytes() const { return floats_ * Index{sizeof(float)}; }
  /// Rounds up to an odd number of cache lines, so that consecutive buffers do not compete for the
  /// same cache sets.
  [[nodiscard]] static Index padded(Index floats) { return round_up(floats + 16, 32) - 16; }

 private:
  Index floats_ = 0;
};

/// The room in the scratch that every convolution needs: for the sums of its sink's `parts`, and in
/// 16 bits for the filter, which op::Convolution demands to be rounded to the activations' type.
class CommonScratch {
 public:
  CommonScratch() = default;
  CommonScratch(const ConvProblem& problem, Index parts, ScratchPlan& plan);

  /// Returns the streams with the place of the sink's partial sums filled in.
  [[nodiscard]] ConvStreams complete(ConvStreams streams) const;
  /// Returns the filter to pack. It may run a parallel loop.
  [[nodiscard]] const float* rounded_filter(const ConvStreams& streams) const;
  /// Does as rounded_filter(), but leaves the filter in 16 bits.
  [[nodiscard]] const float* narrowed_filter(const ConvStreams& streams) const;

 private:
  DType type_ = DType::f32;
  Index filter_size_ = 0, sums_at_ = 0, filter_at_ = 0;
};

}  // namespace residua::cpu
