#pragma once

#include <optional>
#include <string>

#include "backend/filter_cache.h"

namespace residua {

/// What a forward convolution does to each result before it stores it: scales and shifts it by a
/// table of op::NormRow, and then as op::Activate does.
struct Epilogue {
  bool adds_residual = false;
  bool relu = false;
};

struct ConvProblem {
  op::ConvDirection direction;
  Window window;
  Index groups;
  Shape x, w, y;
  /// Of `x` and `y`; `w` is always fp32.
  DType type;
  std::optional<Epilogue> epilogue = {};
  /// Null unless only the host changes the filter.
  FilterCache* cache = nullptr;
  /// A ReLU has made `x`, so many of its values are zero.
  bool x_is_rectified = false;
};

struct ConvBuffers {
  std::byte* x;
  std::byte* w;
  std::byte* y;
  std::byte* scratch;
  /// Of an epilogue.
  std::byte* norm = nullptr;
  std::byte* residual = nullptr;
};

/// A library's way to compute a ConvProblem.
struct PreparedConvolution {
  std::string implementation;
  Index scratch_bytes = 0;
  std::function<Kernel(const ConvBuffers&)> bind;
};

}  // namespace residua
