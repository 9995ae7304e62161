// The prologue and the epilogue of a fused convolution. Our convolutions work through the pixels in
// blocks. They get each block of input from a RowSource, and hand each block of the result to a
// RowSink, so the fused operations run while the block is in the cache. A row is one pixel's
// channels, and every Range counts pixels. Tensors in 16 bits are widened on the way in, and
// narrowed on the way out.
#pragma once

#include <optional>

#include "backend/cpu/channel_sums.h"
#include "backend/cpu/read_ahead.h"

namespace residua::cpu {

/// A tensor may have up to this many channels to pass through a RowSource.
inline constexpr Index most_row_channels = 8192;

/// Rows of floats that begin `stride` apart.
struct FloatRows {
  const float* values;
  Index stride;
};

/// A tensor as rows.
struct RowTensor {
  DType type = DType::f32;
  Index channels = 0;
  std::byte* start = nullptr;

  [[nodiscard]] Index row_bytes() const { return channels * size_of(type); }
  [[nodiscard]] std::byte* row(Index pixel) const { return start + pixel * row_bytes(); }
  /// Returns the place of a row, or null unless the tensor exists and is in fp32.
  [[nodiscard]] float* floats(Index pixel) const {
    return type == DType::f32 && start != nullptr ? reinterpret_cast<float*>(row(pixel)) : nullptr;
  }
};

/// A convolution's input. It is a stored tensor, or else `activation` or `gradient` computes it on
/// demand.
struct RowSource {
  /// This is where the tensor lies, or where the operation stores it. It has no start if nothing
  /// does.
  RowTensor stored = {};
  std::optional<ActivateArgs> activation = {};
  std::optional<NormGradientArgs> gradient = {};

  [[nodiscard]] bool is_computed() const { return activation || gradient; }

  /// Returns the address of the `wanted` rows, which it writes into `buffer` if need be. Calls
  /// may overlap in `wanted`, as Winograd's halos do. So each stores only the values and the mask
  /// of its `own` rows, which lie within `wanted` and which no other call may own.
  float* rows(Range wanted, Range own, float* buffer) const;
  /// Does as rows() for a block without a halo. Rows that go to `buffer` lie `stride` apart.
  [[nodiscard]] FloatRows matrix(Range pixels, float* buffer, Index stride) const;
  /// Does as matrix(), but always writes into `buffer`.
  void write_into(Range pixels, float* buffer, Index stride, bool owns = true) const;
  /// Does as matrix(), but leaves the values in their own type. The strides still count floats.
  [[nodiscard]] FloatRows unwidened(Range pixels, float* buffer, Index stride) const;
  void read_ahead(Range pixels, ReadAhead& ahead) const;

 private:
  void compute(Range pixels, bool with_mask, void* to, Index stride) const;
};

/// A convolution's result, and the operation that follows it. The convolution writes `result`, and
/// the operation reads it there.
struct RowSink {
  RowTensor result = {};
  std::optional<ActivateArgs> activation = {};
  std::optional<GateArgs> gate = {};
  /// This receives the gate's sums, or without a gate the channels' moments. It may be null.
  double* sums = nullptr;
  ChannelSums partial = {};
  /// The convolution must add to `result`, which already holds the gate's other gradient.
  bool adds = false;

  /// Each part calls this before its first block.
  void begin(Index part) const;
  /// Returns where to write dense rows from `pixel` on: in `result` if that is fp32, or else in
  /// `buffer`.
  [[nodiscard]] float* place_for(Index pixel, float* buffer) const;
  /// Writes or adds a block into `result`, unless it lies there already.
  void store(Range pixels, FloatRows block) const;
  /// Runs the operation on a stored block. Calls with the same `part` must not run at the same
  /// time, and their order decides how the sums are rounded.
  void finish(Range pixels, Index part) const;
  /// Adds up the parts' sums. One thread calls it, after all parts have ended.
  void end(Index parts) const;

  /// Queues for prefetching what finish() will read, apart from `result`.
  void read_ahead(Range pixels, ReadAhead& ahead) const;
  /// Does as read_ahead(), for `result` too.
  void read_all_ahead(Range pixels, ReadAhead& ahead) const;
};

}  // namespace residua::cpu
