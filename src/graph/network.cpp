#include "graph/network.h"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <ranges>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "graph/update_ops.h"

namespace residua {
namespace {

/// Returns the names to offer for --freeze. Some models keep all their stages under one name, such
/// as features or blocks, so two levels are offered.
std::vector<std::string> outer_layers(const std::vector<Variable>& variables) {
  std::vector<std::string> names{"body"};
  for (const Variable& variable : variables) {
    const std::size_t first_dot = variable.name.find('.');
    for (const std::size_t dot : {first_dot, variable.name.find('.', first_dot + 1)}) {
      const std::string name = variable.name.substr(0, dot);
      if (dot != std::string::npos && std::ranges::count(names, name) == 0) names.push_back(name);
    }
  }
  return names;
}

}  // namespace

Network::Network(const Architecture& architecture, Shape image, Index classes, DropRates rates)
    : rates_(rates), unclaimed_rates_(rates) {
  const Value images = add_node({layer::Input{}, {}, {1, image.h, image.w, image.c}});
  check_output(architecture(images, static_cast<int>(classes)), classes);
  if (unclaimed_rates_.dropout > 0 || unclaimed_rates_.drop_path > 0) {
    const bool is_dropout = unclaimed_rates_.dropout > 0;
    fail_usage(for_option(is_dropout ? "dropout" : "drop-path"), "this model has no {}.",
               is_dropout ? "dropout whose rate can be chosen" : "stochastic depth",
               Remedy("Leave it out."));
  }
  mark_heads();
  lay_out_variables();
}

Value Network::add_node(Node node) {
  nodes_.push_back(std::move(node));
  return {*this, static_cast<int>(nodes_.size()) - 1};
}

int Network::add_variable(Variable variable) {
  if (std::ranges::find(variables_, variable.name, &Variable::name) != variables_.end()) {
    fail_usage("the network has two tensors named {}.", variable.name,
               Remedy("Give each layer its own name."));
  }
  variables_.push_back(std::move(variable));
  return static_cast<int>(variables_.size()) - 1;
}

double Network::dropout_rate() {
  unclaimed_rates_.dropout = 0;
  return rates_.dropout;
}

double Network::drop_path_rate() {
  unclaimed_rates_.drop_path = 0;
  return rates_.drop_path;
}

void Network::set_initializer(void (*initializer)(Variable&)) {
  std::ranges::for_each(variables_, initializer);
}

std::vector<double> Network::head_weights() const {
  std::vector<double> weights{1};
  for (const Node& node : nodes_) {
    if (const auto* head = std::get_if<layer::AuxiliaryHead>(&node.layer))
      weights.push_back(head->weight);
  }
  return weights;
}

Index Network::parameter_count(bool with_frozen) const {
  Index count = 0;
  for (const Variable& variable : variables_) {
    if (with_frozen ? variable.is_parameter() : variable.learns())
      count += variable.shape.elements();
  }
  return count;
}

void Network::freeze_through(std::string_view layer) {
  auto first_unfrozen = variables_.begin();
  for (auto variable = variables_.begin(); variable != variables_.end(); ++variable) {
    const bool named = layer == "body" ? layer_of(*variable) != layer_of(variables_.back())
                                       : variable->name.starts_with(fmt::format("{}.", layer));
    if (named) first_unfrozen = variable + 1;
  }
  if (first_unfrozen == variables_.begin()) {
    fail_usage(for_option("freeze", layer), "the model has no such layer.",
               Remedy("{}", suggest(layer, outer_layers(variables_))));
  }
  if (first_unfrozen == variables_.end()) {
    fail_usage(for_option("freeze", layer), "would leave nothing to train.",
               Remedy("Name an earlier layer, or body."));
  }
  std::for_each(variables_.begin(), first_unfrozen,
                [](Variable& variable) { variable.frozen = true; });
}

void Network::zero_residual_scales() {
  bool found = false;
  for (const Node& node : nodes_) {
    if (!std::holds_alternative<layer::Activation>(node.layer) || node.inputs.size() != 2) continue;
    // A gate or a random mask after the batch norm leaves a zero as it is.
    const Node* last = &nodes_[node.inputs[0]];
    while (std::holds_alternative<layer::Multiply>(last->layer) ||
           std::holds_alternative<layer::Dropout>(last->layer))
      last = &nodes_[last->inputs[0]];
    const auto* branch = std::get_if<layer::Activation>(&last->layer);
    if (branch == nullptr || !branch->norm) continue;
    variables_[branch->norm->gamma].magnitude = 0;
    found = true;
  }
  if (!found) {
    fail_usage(for_option("zero-init-residual"),
               "no residual branch of this model ends in a batch norm.", Remedy("Leave it out."));
  }
}

Index Network::unfrozen_size(bool of_parameters) const {
  for (const Variable& variable : std::views::reverse(variables_)) {
    if (variable.frozen && variable.is_parameter() == of_parameters) return variable.offset;
  }
  return of_parameters ? parameter_buffer_size_ : statistics_buffer_size_;
}

void Network::check_output(Value output, Index classes) const {
  const int last = static_cast<int>(nodes_.size()) - 1;
  if (std::holds_alternative<layer::AuxiliaryHead>(nodes_.back().layer)) {
    fail_usage("auxiliary_head() comes after the network's last layer.",
               Remedy("Call it before that layer."));
  }
  if (&output.network() != this || output.node() != last ||
      std::ranges::count(count_uses(nodes_), 0) > std::ssize(head_weights())) {
    fail_usage("the network has a layer that does not lead to its output.",
               Remedy("Use or remove it."));
  }
  if (nodes_.back().shape != vector_shape(classes)) {
    fail_usage("the network's output is {}, but {} logits are needed.",
               describe_image_shape(nodes_.back().shape), classes, Remedy("End it with linear()."));
  }
  for (const Node& node : nodes_) {
    if (std::holds_alternative<layer::AuxiliaryHead>(node.layer) &&
        node.shape != vector_shape(classes)) {
      fail_usage("an auxiliary head's output is {}, but {} logits are needed.",
                 describe_image_shape(node.shape), classes, Remedy("End it with linear()."));
    }
  }
  if (variables_.empty())
    fail_usage("the network has no weights.", Remedy("Add conv() or linear()."));
}

void Network::mark_heads() {
  std::set<std::string> heads{layer_of(variables_.back())};
  for (const Node& node : nodes_) {
    if (!std::holds_alternative<layer::AuxiliaryHead>(node.layer)) continue;
    const Node* last = &node;
    while (!last->inputs.empty() && !std::holds_alternative<layer::Conv>(last->layer))
      last = &nodes_[last->inputs[0]];
    if (const auto* conv = std::get_if<layer::Conv>(&last->layer))
      heads.insert(layer_of(variables_[conv->weight]));
  }
  for (Variable& variable : variables_) variable.in_head = heads.contains(layer_of(variable));
}

void Network::lay_out_variables() {
  for (Variable& variable : std::views::reverse(variables_)) {
    Index& size = variable.is_parameter() ? parameter_buffer_size_ : statistics_buffer_size_;
    variable.offset = size;
    size += round_up(variable.shape.elements(), op::SegmentRow::alignment);
  }
}

std::string layer_of(const Variable& variable) {
  return variable.name.substr(0, variable.name.rfind('.'));
}

std::vector<bool> select_variables(const Network& network, std::string_view list,
                                   std::string_view option) {
  // These names are in the order of Variable::Kind.
  constexpr std::array<std::string_view, 4> kinds{"conv", "linear", "bias", "norm"};
  const std::vector<Variable>& variables = network.variables();
  std::vector<bool> selected(variables.size());
  for (const std::string_view given : split(list, ',')) {
    const std::string word(trim(given));
    const std::string folded = lowercase(word);
    if (word.empty() || folded == "none") continue;
    const auto kind = std::ranges::find(kinds, folded) - kinds.begin();
    const bool is_kind = kind < std::ssize(kinds);
    bool matched = is_kind;
    for (std::size_t i = 0; i < variables.size(); ++i) {
      const char* name = variables[i].name.c_str();
      const bool matches = is_kind ? variables[i].kind == static_cast<Variable::Kind>(kind)
                                   : fnmatch(word.c_str(), name, 0) == 0 ||
                                         fnmatch((word + ".*").c_str(), name, 0) == 0;
      if (matches) selected[i] = matched = true;
    }
    if (!matched) {
      fail_usage(for_option(option, word), "names nothing in this model.",
                 Remedy("Give conv, linear, bias, norm, or a name such as {}.",
                        layer_of(variables.front())));
    }
  }
  return selected;
}

std::vector<int> count_uses(const std::vector<Node>& nodes) {
  std::vector<int> uses(nodes.size());
  for (const Node& node : nodes) {
    for (const int input : node.inputs) ++uses[input];
  }
  return uses;
}

std::vector<bool> leads_to_logits(const std::vector<Node>& nodes) {
  std::vector<bool> leads(nodes.size());
  leads.back() = true;
  for (std::size_t i = nodes.size(); i-- > 0;) {
    for (const int input : nodes[i].inputs) leads[input] = leads[input] || leads[i];
  }
  return leads;
}

}  // namespace residua
