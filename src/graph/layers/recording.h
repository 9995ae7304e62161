// What the files of this folder share. A layer function checks its arguments, and records nodes and
// variables in the Network that its input belongs to. None computes anything.
#pragma once

#include "base/error.h"
#include "graph/backward.h"
#include "graph/layers/onnx_node.h"

namespace residua {

[[nodiscard]] Shape shape_of(Value value);
/// Records a node with one input.
Value record(Value x, const Layer& layer, Shape shape);
/// Records a variable with one value for each of x's channels, all `initial` at first.
int record_vector(Value x, const std::string& name, Variable::Kind kind, double initial);

/// Returns a window that fits `x`, or fails with an error about the layer `name`. Each axis is
/// padded by half its kernel if there is no `padding`.
[[nodiscard]] Window checked_window(Value x, const std::string& name, KernelSize kernel, int stride,
                                    std::optional<int> padding);

}  // namespace residua
