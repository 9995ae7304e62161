// Fuses batch norm, addition and ReLU, which are bound by memory, into one layer::Activation. In
// one walk from input to output, an addition absorbs the batch norms that feed it, and a ReLU
// absorbs the addition or batch norm before it.
//
// A node is absorbed only if it has a single user, because its output is then never stored.
//
// append_forward() runs this on a copy of the nodes, for every device; the Network stays unfused. A
// back end may later fuse the resulting operations into fewer launches, as backend/cpu/fusion.h
// does.
#include <utility>

#include "graph/network.h"

namespace residua {
namespace {

/// `node` must be an activation without a ReLU.
bool is_addition(const Node& node) { return node.inputs.size() == 2; }

class Fuser {
 public:
  explicit Fuser(std::vector<Node> nodes)
      : nodes_(std::move(nodes)), uses_(count_uses(nodes_)), absorbed_(nodes_.size()) {}

  std::vector<Node> fuse() {
    for (Node& node : nodes_) {
      auto* activation = std::get_if<layer::Activation>(&node.layer);
      if (activation == nullptr) continue;
      if (activation->relu) {
        absorb_into_relu(node, *activation);
      } else if (is_addition(node)) {
        absorb_into_addition(node, *activation);
      }
    }
    return survivors();
  }

 private:
  /// Returns the node's activation if it has one user and does not end in a ReLU, else null.
  [[nodiscard]] const layer::Activation* absorbable(int position) const {
    const auto* activation = std::get_if<layer::Activation>(&nodes_[position].layer);
    return activation != nullptr && !activation->relu && uses_[position] == 1 ? activation
                                                                              : nullptr;
  }

  void absorb_into_relu(Node& node, layer::Activation& activation) {
    const int input = node.inputs[0];
    if (const layer::Activation* producer = absorbable(input)) {
      activation.norm = producer->norm;
      activation.residual_norm = producer->residual_norm;
      node.inputs = nodes_[input].inputs;
      absorbed_[input] = true;
    }
  }

  void absorb_into_addition(Node& node, layer::Activation& activation) {
    activation.norm = absorb_norm(node.inputs[0]);
    activation.residual_norm = absorb_norm(node.inputs[1]);
    // A lone batch norm goes first. The backward pass takes the first input's sums while it gates
    // the gradient, but needs another pass over memory for the second input's.
    if (activation.residual_norm && !activation.norm) {
      std::swap(activation.norm, activation.residual_norm);
      std::swap(node.inputs[0], node.inputs[1]);
    }
  }

  /// If the node `input` is an absorbable batch norm, points `input` past it and returns it.
  std::optional<layer::Norm> absorb_norm(int& input) {
    const layer::Activation* producer = absorbable(input);
    // An activation that is neither a ReLU nor an addition is a lone batch norm.
    if (producer == nullptr || is_addition(nodes_[input])) return std::nullopt;
    absorbed_[input] = true;
    input = nodes_[input].inputs[0];
    return producer->norm;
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

std::vector<Node> fuse_activations(std::vector<Node> nodes) {
  return Fuser(std::move(nodes)).fuse();
}

}  // namespace residua
