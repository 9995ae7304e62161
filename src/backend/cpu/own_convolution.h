// Our own convolutions, which need fp32 and AVX2. Each serves only the problems
// that its `suits` function accepts.
#pragma once

#include "backend/convolution.h"
#include "backend/cpu/rows.h"

namespace residua::cpu {

/// A convolution's operands, with the operations that are fused into them. Each direction uses only
/// the members that it needs.
struct ConvStreams {
  RowSource x = {};
  RowSource dy = {};
  /// This receives y in the forward direction, and dx in the backward one.
  RowSink result = {};
  const float* w = nullptr;
  float* dw = nullptr;
  std::byte* scratch = nullptr;
};

struct OwnConvolution {
  std::string implementation;
  /// This leaves out RowSink::partial, which needs a part for each thread.
  Index scratch_bytes = 0;
  std::function<Kernel(const ConvStreams&)> bind;
  /// This becomes Launch::tolerance.
  double tolerance = 0;
};

/// The direct convolution multiplies the pixels' patches by the filters. Operations can be fused
/// into x and dx only if the window is 1x1 at stride 1.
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

/// The depthwise convolution serves layers with one channel in each group, and the others only
/// layers with one group. Operations can be fused into all of its streams.
[[nodiscard]] bool suits_depthwise(const ConvProblem& problem);
[[nodiscard]] OwnConvolution depthwise_convolution(const ConvProblem& problem, bool both_gradients);

/// Divides a launch's scratch into buffers. Offsets count floats from its start.
class ScratchPlan {
 public:
  [[nodiscard]] Index take(Index floats) {
    return std::exchange(floats_, floats_ + padded(floats));
  }
  [[nodiscard]] Index bytes() const { return floats_ * Index{sizeof(float)}; }
  /// Rounds up to an odd number of cache lines, so that consecutive buffers do not compete for the
  /// same cache sets.
  [[nodiscard]] static Index padded(Index floats) { return round_up(floats + 16, 32) - 16; }

 private:
  Index floats_ = 0;
};

}  // namespace residua::cpu
