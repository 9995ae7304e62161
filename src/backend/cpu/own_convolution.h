#pragma once

#include "backend/convolution.h"
#include "backend/cpu/rows.h"

// Our own fp32 convolutions. Each is for the problems that its `suits` function accepts.
namespace residua::cpu {

struct ConvStreams {
  RowSource x = {};
  RowSource dy = {};
  /// y, or dx.
  RowSink result = {};
  const float* w = nullptr;
  float* dw = nullptr;
  std::byte* scratch = nullptr;
};

struct OwnConvolution {
  std::string implementation;
  /// Beside the sink's, whose parts are the threads.
  Index scratch_bytes = 0;
  std::function<Kernel(const ConvStreams&)> bind;
  /// As Launch::tolerance.
  double tolerance = 0;
};

/// Matrix products of the pixels' patches. Only where the window is one pixel at stride 1 may the
/// streams of x and dx have operations. With `both_gradients`, one pass gives dx and dw.
[[nodiscard]] bool suits_direct(const ConvProblem& problem);
[[nodiscard]] OwnConvolution direct_convolution(const ConvProblem& problem, bool both_gradients);

/// For a network's first layer, whose patches are too short to gather one by one. The stream of x
/// may have no operation.
inline constexpr Index most_strip_channels = 4;
[[nodiscard]] bool suits_strips(const ConvProblem& problem);
[[nodiscard]] OwnConvolution strip_convolution(const ConvProblem& problem);

/// For 3x3 windows. All streams may have operations.
[[nodiscard]] bool suits_winograd(const ConvProblem& problem);
/// Not if holding the filters and their gradients together would take it out of the cache.
[[nodiscard]] bool suits_winograd_for_both_gradients(const ConvProblem& problem);
[[nodiscard]] OwnConvolution winograd_convolution(const ConvProblem& problem, bool both_gradients);

/// Hands out a launch's scratch, in floats from its start.
class ScratchPlan {
 public:
  [[nodiscard]] Index take(Index floats) {
    return std::exchange(floats_, floats_ + padded(floats));
  }
  [[nodiscard]] Index bytes() const { return floats_ * Index{sizeof(float)}; }
  /// Whole cache lines, and an odd number of them.
  [[nodiscard]] static Index padded(Index floats) { return round_up(floats + 16, 32) - 16; }

 private:
  Index floats_ = 0;
};

}  // namespace residua::cpu
