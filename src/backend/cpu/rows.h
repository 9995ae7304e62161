#pragma once

#include <optional>

#include "backend/cpu/kernels.h"
#include "backend/cpu/read_ahead.h"
#include "backend/onednn.h"

// Our convolutions work through the pixels in blocks. The batch norms before and after them run on
// each block while it is in the cache. All is fp32, and a range is of pixels.
namespace residua::cpu {

/// A convolution's input: a tensor, or what one of the two operations makes of others.
struct RowSource {
  Index channels = 0;
  /// Null if the operation's result is never stored.
  float* stored = nullptr;
  std::optional<ActivateArgs> activation = {};
  std::optional<NormGradientArgs> gradient = {};

  /// Gives the first of `wanted`, in `room` if need be. It stores only those that are `own`, which
  /// lie within them and which no other call may have.
  float* rows(Range wanted, Range own, float* room) const;
  /// The same with no other rows. If they are not stored, they lie `gap` floats apart.
  [[nodiscard]] Matrix matrix(Range pixels, float* room, Index gap) const;
  void read_ahead(Range pixels, ReadAhead& ahead) const;

 private:
  void compute(Range pixels, bool with_mask, float* to, Index gap = 0) const;
};

/// A convolution's result, and what follows it. The operations find their input in `values`.
struct RowSink {
  Index channels = 0;
  float* values = nullptr;
  std::optional<ActivateArgs> activation = {};
  std::optional<GateArgs> gate = {};
  /// The gate's, or else the moments.
  double* sums = nullptr;
  std::byte* scratch = nullptr;
  /// The result is to be added to the values.
  bool adds = false;

  [[nodiscard]] static Index scratch_bytes(Index channels, Index parts);

  /// Before the first block, and after the last.
  void begin(Index parts) const;
  void end(Index parts) const;
  /// Calls with the same `part` must not overlap. Their order decides the sums' rounding.
  void finish(Range pixels, Index part) const;
  /// All that finish() touches but the values.
  void read_ahead(Range pixels, ReadAhead& ahead) const;
};

}  // namespace residua::cpu
