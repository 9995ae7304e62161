#include "graph/network.h"

#include <algorithm>
#include <ranges>

#include "base/error.h"

namespace residua {

Network::Network(const Architecture& architecture, Shape image, Index classes) {
  const Value images = add_node({layer::Input{}, {}, {1, image.h, image.w, image.c}});
  check_output(architecture(images, static_cast<int>(classes)), classes);
  lay_out_variables();
}

Value Network::add_node(Node node) {
  nodes_.push_back(std::move(node));
  return {*this, static_cast<int>(nodes_.size()) - 1};
}

int Network::add_variable(Variable variable) {
  if (std::ranges::find(variables_, variable.name, &Variable::name) != variables_.end()) {
    fail_usage("the network has two tensors named {}. Give each layer its own name.",
               variable.name);
  }
  variables_.push_back(std::move(variable));
  return static_cast<int>(variables_.size()) - 1;
}

Index Network::parameter_count() const {
  Index count = 0;
  for (const Variable& variable : variables_) {
    if (variable.trained()) count += variable.shape.elements();
  }
  return count;
}

void Network::check_output(Value output, Index classes) const {
  const int last = static_cast<int>(nodes_.size()) - 1;
  if (&output.network() != this || output.node() != last ||
      std::ranges::count(count_uses(nodes_), 0) > 1) {
    fail_usage("the network has a layer that does not lead to its output. Use or remove it.");
  }
  if (nodes_.back().shape != vector_shape(classes)) {
    fail_usage("the network's output is {}, but {} logits are needed. End it with linear().",
               describe_image_shape(nodes_.back().shape), classes);
  }
  if (variables_.empty()) fail_usage("the network has no weights. Add conv() or linear().");
}

// Last layer first, the order in which the backward pass finishes the gradients: any run of
// finished gradients is then one slice.
void Network::lay_out_variables() {
  constexpr Index alignment = 16;
  for (Variable& variable : std::views::reverse(variables_)) {
    Index& size = variable.trained() ? parameter_buffer_size_ : statistics_buffer_size_;
    variable.offset = size;
    size += round_up(variable.shape.elements(), alignment);
  }
}

std::vector<int> count_uses(const std::vector<Node>& nodes) {
  std::vector<int> uses(nodes.size());
  for (const Node& node : nodes) {
    for (const int input : node.inputs) ++uses[input];
  }
  return uses;
}

}  // namespace residua
