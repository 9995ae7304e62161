// The prologue and the epilogue of a fused convolution. Our convolutions work through the pixels in
// blocks. They get each block of input from a RowSource, and hand each block of the result to a
// RowSink, so the fused operations run while the block is in the cache. A row is one pixel's
// channels, every Range counts pixels, and all values are fp32.
#pragma once

#include <optional>

#include "backend/cpu/channel_sums.h"
#include "backend/cpu/read_ahead.h"
#include "backend/onednn.h"

namespace residua::cpu {

/// A convolution's input. It is a stored tensor, or else `activation` or `gradient` computes it on
/// demand.
struct RowSource {
  Index channels = 0;
  /// This is where the tensor lies, or where the operation stores it. It is null if nothing does.
  float* stored = nullptr;
  std::optional<ActivateArgs> activation = {};
  std::optional<NormGradientArgs> gradient = {};

  /// Returns the address of the `wanted` rows, which it computes into `buffer` if need be. Calls
  /// may overlap in `wanted`, as Winograd's halos do. So each stores only the values and the mask
  /// of its `own` rows, which lie within `wanted` and which no other call may own.
  float* rows(Range wanted, Range own, float* buffer) const;
  /// Does as rows() for a block without a halo. Rows that go to `buffer` get `gap` floats of
  /// padding.
  [[nodiscard]] Matrix matrix(Range pixels, float* buffer, Index gap) const;
  void read_ahead(Range pixels, ReadAhead& ahead) const;

 private:
  void compute(Range pixels, bool with_mask, float* to, Index gap = 0) const;
};

/// A convolution's result, and the operation that follows it. The convolution writes `values`, and
/// the operation reads them there.
struct RowSink {
  Index channels = 0;
  float* values = nullptr;
  std::optional<ActivateArgs> activation = {};
  std::optional<GateArgs> gate = {};
  /// This receives the gate's sums, or without a gate the channels' moments. It may be null.
  double* sums = nullptr;
  ChannelSums partial = {};
  /// The convolution must add its result to `values`, which already hold the gate's other gradient.
  bool adds = false;

  /// One thread calls these, before the first block and after the last. end() adds up the parts'
  /// sums.
  void begin(Index parts) const;
  void end(Index parts) const;
  /// Runs the operation on a finished block. Calls with the same `part` must not run at the same
  /// time, and their order decides how the sums are rounded.
  void finish(Range pixels, Index part) const;
  /// Queues for prefetching what finish() will read, apart from `values`.
  void read_ahead(Range pixels, ReadAhead& ahead) const;
};

}  // namespace residua::cpu
