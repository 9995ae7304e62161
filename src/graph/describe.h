#pragma once

#include <string>

#include "graph/graph.h"

namespace residua {

/// Returns one line for profiles and failed checks. Operations that do the same work get the same
/// line, which the audit relies on to check only one of them.
[[nodiscard]] std::string describe(const Graph& graph, const Op& operation);

/// Counts two FLOPs per multiply-add of a direct convolution, and none for other operations.
[[nodiscard]] double flops_of(const Graph& graph, const Op& operation);
[[nodiscard]] double flops_of(const Graph& graph);

}  // namespace residua
