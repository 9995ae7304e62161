#pragma once

#include <optional>

#include "graph/graph.h"

namespace residua {

/// Finds the operations that read and write each tensor, for finding fusions. An
/// operation is identified by its position in Graph::ops().
class Uses {
 public:
  using Positions = std::vector<std::size_t>;

  /// `graph` must outlive this object.
  explicit Uses(const Graph& graph)
      : graph_(graph), readers_(graph.tensors().size()), writers_(graph.tensors().size()) {
    for (std::size_t i = 0; i < graph.ops().size(); ++i) {
      const op::Operands operands = operands_of(graph.ops()[i]);
      for (const TensorId id : operands.reads) readers_[id.index].push_back(i);
      for (const TensorId id : operands.writes) {
        if (!writers_[id.index]) writers_[id.index] = i;
      }
    }
  }

  /// Returns the tensor's readers in the order in which they run.
  [[nodiscard]] const Positions& readers(TensorId id) const { return readers_[id.index]; }
  /// Returns the first operation that writes the tensor, if any does.
  [[nodiscard]] std::optional<std::size_t> writer(TensorId id) const { return writers_[id.index]; }

  /// Returns the operation at `position`, or null if there is none or it has another type.
  template <class Operation>
  [[nodiscard]] const Operation* get(std::size_t position) const {
    return position < graph_.ops().size() ? std::get_if<Operation>(&graph_.ops()[position])
                                          : nullptr;
  }

  /// Returns the one of `positions` that holds an `Operation`, if exactly one does.
  template <class Operation>
  [[nodiscard]] std::optional<std::size_t> only(Positions positions) const {
    std::erase_if(positions, [&](std::size_t i) { return get<Operation>(i) == nullptr; });
    return positions.size() == 1 ? std::optional(positions.front()) : std::nullopt;
  }

 private:
  const Graph& graph_;
  std::vector<Positions> readers_;
  std::vector<std::optional<std::size_t>> writers_;
};

}  // namespace residua
