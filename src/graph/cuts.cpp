#include "graph/cuts.h"

#include <algorithm>

#include "base/overloaded.h"
#include "graph/buffers.h"
#include "graph/layers/recording.h"

namespace residua {
namespace {

bool varies_in_training(const Network& network, const Node& node) {
  const auto thawed = [&](std::optional<int> variable) {
    return variable && !network.variables()[*variable].frozen;
  };
  return std::visit(Overloaded{[&](const layer::Conv& conv) { return thawed(conv.weight); },
                               [&](const layer::Activation& map) {
                                 return thawed(map.scale) || thawed(map.bias) ||
                                        (map.norm && thawed(map.norm->running_variance));
                               },
                               [](const layer::Dropout& /*dropout*/) { return true; },
                               // Training must still compute this head's loss.
                               [](const layer::AuxiliaryHead& /*head*/) { return true; },
                               [](const auto& /*other*/) { return false; }},
                    node.layer);
}

bool is_bypassed(const std::vector<Node>& nodes, int cut) {
  return std::any_of(nodes.begin() + cut + 1, nodes.end(),
                     [&](const Node& later) { return std::ranges::min(later.inputs) < cut; });
}

}  // namespace

Network Network::with_nodes(const std::vector<bool>& kept) const {
  Network part = *this;
  part.nodes_.clear();
  std::vector<int> positions(nodes_.size());
  for (std::size_t i = 0; i < kept.size(); ++i) {
    if (!kept[i]) continue;
    positions[i] = static_cast<int>(part.nodes_.size());
    for (int& input : part.nodes_.emplace_back(nodes_[i]).inputs) input = positions[input];
  }
  return part;
}

Network Network::up_to(int node) const {
  return with_nodes(leads_to_logits({nodes_.begin(), nodes_.begin() + node + 1}));
}

Network Network::after(int node) const {
  std::vector<bool> follows(nodes_.size());
  follows[node] = true;
  for (std::size_t i = node + 1; i < nodes_.size(); ++i)
    follows[i] = std::ranges::all_of(nodes_[i].inputs, [&](int input) { return follows[input]; });
  require(follows.back(), "no path to the logits passes a cut by");
  Network part = with_nodes(follows);
  part.nodes_.front() = {layer::Features{}, {}, nodes_[node].shape};
  return part;
}

// NOLINTBEGIN(*-convert-member-functions-to-static): every layer has the same methods.
// The features are copied, because back ends overwrite and fuse only tensors of the arena.
void layer::Features::forward(const ForwardNode& node) const {
  const Tensor value = node.graph[node.tensors.value];
  node.graph.add(op::Activate{.x = node.graph.persistent(buffer::pixels, value.shape, value.type),
                              .y = node.tensors.value});
}

void layer::Features::backward(BackwardNode& /*node*/) const {}

std::string layer::Features::onnx(OnnxNode& /*node*/) const { return "images"; }
// NOLINTEND(*-convert-member-functions-to-static)

std::optional<int> last_frozen_cut(const Network& network) {
  if (!network.variables().front().frozen) return std::nullopt;
  const std::vector<Node>& nodes = network.nodes();
  const auto first_varying = std::ranges::find_if(
      nodes, [&](const Node& node) { return varies_in_training(network, node); });
  for (auto cut = static_cast<int>(first_varying - nodes.begin()) - 1; cut > 0; --cut) {
    if (!is_bypassed(nodes, cut)) return cut;
  }
  return std::nullopt;
}

std::optional<LinearHead> linear_head_of(const Network& network) {
  const std::vector<Node>& nodes = network.nodes();
  const auto* last = std::get_if<layer::Activation>(&nodes.back().layer);
  if (last == nullptr || !last->bias) return std::nullopt;
  const Node& product = nodes[nodes.back().inputs.front()];
  const auto* conv = std::get_if<layer::Conv>(&product.layer);
  if (conv == nullptr || conv->bias != last->bias ||
      network.variables()[conv->weight].kind != Variable::Kind::matrix)
    return std::nullopt;
  int features = product.inputs.front();
  while (std::holds_alternative<layer::Dropout>(nodes[features].layer))
    features = nodes[features].inputs.front();
  return LinearHead{features, conv->weight, *last->bias};
}

std::optional<int> last_pooling_of(const Network& network) {
  const std::vector<Node>& nodes = network.nodes();
  for (int at = static_cast<int>(nodes.size()) - 1;
       nodes[at].inputs.size() == 1 && nodes[at].shape.area() == 1; at = nodes[at].inputs.front()) {
    if (std::holds_alternative<layer::GlobalAveragePool>(nodes[at].layer) ||
        std::holds_alternative<layer::AveragePool>(nodes[at].layer))
      return at;
  }
  return std::nullopt;
}

}  // namespace residua
