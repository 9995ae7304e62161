#pragma once

#include <string>

#include "graph/graph.h"

namespace residua {

/// One line for profiles and failed checks. Operations that do the same work get the same line.
[[nodiscard]] std::string describe(const Graph& graph, const Op& operation);

/// Two per multiply-add of a direct convolution; the other operations count as none.
[[nodiscard]] double flops_of(const Graph& graph, const Op& operation);
[[nodiscard]] double flops_of(const Graph& graph);

}  // namespace residua
