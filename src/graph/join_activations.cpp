// Joins batch norm or a bias, an addition and an activation function, which are bound by memory,
// into one layer::Activation. In one walk from input to output, an addition absorbs the per-channel
// maps that feed it, and a function absorbs the addition or the map before it.
//
// A node is absorbed only if it has a single user, because its output is then never stored.
//
// append_forward() runs this on a copy of the nodes, for every device; the Network stays as it was
// recorded. A back end may later run several of the resulting operations in one launch (fusion/).
#include <utility>

#include "graph/network.h"

namespace residua {
namespace {

bool is_addition(const Node& node) { return node.inputs.size() == 2; }

class Joiner {
 public:
  explicit Joiner(std::vector<Node> nodes)
      : nodes_(std::move(nodes)), uses_(count_uses(nodes_)), absorbed_(nodes_.size()) {}

  std::vector<Node> join() {
    for (Node& node : nodes_) {
      auto* activation = std::get_if<layer::Activation>(&node.layer);
      if (activation == nullptr) continue;
      if (activation->function != Nonlinearity::none) {
        absorb_into_function(node, *activation);
      } else if (is_addition(node)) {
        absorb_into_addition(node, *activation);
      }
    }
    return survivors();
  }

 private:
  /// Returns the node's activation if it has one user and does not end in a function, else null.
  [[nodiscard]] const layer::Activation* absorbable(int position) const {
    const auto* activation = std::get_if<layer::Activation>(&nodes_[position].layer);
    const bool fits =
        activation != nullptr && activation->function == Nonlinearity::none && uses_[position] == 1;
    return fits ? activation : nullptr;
  }

  void absorb_into_function(Node& node, layer::Activation& activation) {
    const int input = node.inputs[0];
    const layer::Activation* producer = absorbable(input);
    const Nonlinearity function = activation.function;
    // op::GateGradient recomputes a function's input from one tensor, so that cannot be a sum.
    if (producer == nullptr || (slope_needs_input(function) && is_addition(nodes_[input]))) return;
    activation = *producer;
    activation.function = function;
    node.inputs = nodes_[input].inputs;
    absorbed_[input] = true;
  }

  void absorb_into_addition(Node& node, layer::Activation& activation) {
    // A lone map goes first. The backward pass takes the first input's sums while it gates the
    // gradient, but needs another pass over memory for the second input's.
    if (map_at(node.inputs[0]) == nullptr && map_at(node.inputs[1]) != nullptr)
      std::swap(node.inputs[0], node.inputs[1]);
    if (const layer::Activation* first = map_at(node.inputs[0])) {
      activation = *first;
      bypass(node.inputs[0]);
    }
    if (const layer::Activation* second = map_at(node.inputs[1]); second && second->norm) {
      activation.residual_norm = second->norm;
      bypass(node.inputs[1]);
    }
  }

  /// Returns the node's activation if it is an absorbable batch norm, scale or bias, else null.
  [[nodiscard]] const layer::Activation* map_at(int position) const {
    return is_addition(nodes_[position]) ? nullptr : absorbable(position);
  }

  /// Marks the node `input` as absorbed, and points `input` past it.
  void bypass(int& input) {
    absorbed_[input] = true;
    input = nodes_[input].inputs[0];
  }

  /// Returns the nodes that were not absorbed, with their inputs renumbered.
  std::vector<Node> survivors() {
    std::vector<Node> kept;
    std::vector<int> new_position(nodes_.size());
    for (std::size_t position = 0; position < nodes_.size(); ++position) {
      if (absorbed_[position]) continue;
      new_position[position] = static_cast<int>(kept.size());
      kept.push_back(std::move(nodes_[position]));
      for (int& input : kept.back().inputs) input = new_position[input];
    }
    return kept;
  }

  std::vector<Node> nodes_;
  std::vector<int> uses_;
  std::vector<bool> absorbed_;
};

}  // namespace

std::vector<Node> join_activations(std::vector<Node> nodes) {
  return Joiner(std::move(nodes)).join();
}

}  // namespace residua
