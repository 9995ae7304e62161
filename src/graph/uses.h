#pragma once

#include <optional>

#include "graph/graph.h"

namespace residua {

/// Which operations read and write each tensor, by their positions in the graph.
class Uses {
 public:
  using Positions = std::vector<std::size_t>;

  /// `graph` must outlive it.
  explicit Uses(const Graph& graph);

  /// In order.
  [[nodiscard]] const Positions& readers(TensorId id) const { return readers_[id.index]; }
  /// The first, if there is one.
  [[nodiscard]] std::optional<std::size_t> writer(TensorId id) const { return writers_[id.index]; }

  /// Null unless there is such an operation at that position.
  template <class Operation>
  [[nodiscard]] const Operation* get(std::size_t position) const {
    return position < graph_.ops().size() ? std::get_if<Operation>(&graph_.ops()[position])
                                          : nullptr;
  }

  /// The one position that holds such an operation, if there is exactly one.
  template <class Operation>
  [[nodiscard]] std::optional<std::size_t> only(Positions positions) const {
    std::erase_if(positions, [&](std::size_t i) { return get<Operation>(i) == nullptr; });
    return positions.size() == 1 ? std::optional(positions.front()) : std::nullopt;
  }

  [[nodiscard]] bool is_convolution(std::size_t position, op::ConvDirection direction) const {
    const auto* conv = get<op::Convolution>(position);
    return conv != nullptr && conv->direction == direction;
  }

 private:
  const Graph& graph_;
  std::vector<Positions> readers_;
  std::vector<std::optional<std::size_t>> writers_;
};

}  // namespace residua
