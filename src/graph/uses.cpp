#include "graph/uses.h"

namespace residua {

Uses::Uses(const Graph& graph)
    : graph_(graph), readers_(graph.tensors().size()), writers_(graph.tensors().size()) {
  for (std::size_t i = 0; i < graph.ops().size(); ++i) {
    const op::Operands operands = operands_of(graph.ops()[i]);
    for (const TensorId id : operands.reads) readers_[id.index].push_back(i);
    for (const TensorId id : operands.writes) {
      if (!writers_[id.index]) writers_[id.index] = i;
    }
  }
}

}  // namespace residua
