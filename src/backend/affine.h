#pragma once

#include "backend/backend.h"

namespace residua {

/// The addresses of a scale and a shift for each channel. Either may be null.
struct Affine {
  const float* scale = nullptr;
  const float* shift = nullptr;
};

/// Returns a row of the table `norm`, or null if there is no table.
inline const float* norm_row(const Graph& graph, const Addresses& at, TensorId norm, Index row) {
  return norm ? at.as<float>(norm) + row * graph[norm].shape.c : nullptr;
}

/// Returns what op::Activate applies to an input: the table `norm`, or else the two vectors.
inline Affine affine_of(const Graph& graph, const Addresses& at, TensorId norm, TensorId scale = {},
                        TensorId bias = {}) {
  if (!norm) return {at.as<float>(scale), at.as<float>(bias)};
  return {norm_row(graph, at, norm, op::NormRow::scale),
          norm_row(graph, at, norm, op::NormRow::shift)};
}

}  // namespace residua
