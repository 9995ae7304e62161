#pragma once

#include "graph/graph.h"

namespace residua {

/// Throws unless each operand has the shape and type that the operation requires. Back ends rely on
/// this and check nothing themselves.
void check_shapes(const Graph& graph, const Op& operation);

}  // namespace residua
