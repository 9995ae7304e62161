#pragma once

#include <vector>

#include "graph/tensor.h"

namespace residua::op {

/// What an operation touches. Absent operands may be listed.
struct Operands {
  std::vector<TensorId> reads;
  std::vector<TensorId> writes;
  /// Reads that are consumed element by element, so that the first write may take their memory.
  std::vector<TensorId> overwritable = {};
};

}  // namespace residua::op
