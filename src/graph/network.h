// A Network is the record of a model: its layers as nodes, and its variables with their places in
// two flat buffers, one for parameters and one for statistics. It has no batch size, precision or
// memory. forward.h and backward.h turn it into the operations of a Graph.
//
// The buffers hold the last layer's variables first, the order in which the backward pass finishes
// their gradients. So the finished gradients always form one slice that can be all-reduced, and
// frozen variables, which belong to the first layers, form a tail that the update leaves out.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/layers/kinds.h"
#include "residua/layers.h"

namespace residua {

/// A named tensor that a weights file holds. A statistic is one that no gradient changes: batch
/// norm's running mean and variance, and its scale if that is fixed.
struct Variable {
  enum class Kind { filter, matrix, bias, norm, statistic };
  /// The distribution of the initial values. A truncated normal is cut at twice its deviation.
  enum class Draw { constant, normal, truncated_normal, uniform };

  std::string name;
  Kind kind = Kind::bias;
  Shape shape;
  Draw draw = Draw::constant;
  /// This is the constant, the normal's standard deviation or the uniform's bound.
  double magnitude = 0;
  /// The offset counts elements in the parameter buffer or, for a statistic, the statistics buffer.
  Index offset = 0;

  /// Training does not change a frozen variable.
  bool frozen = false;
  /// The variable belongs to the last layer of the network or of an auxiliary head, so it must be
  /// replaced when the classes change.
  bool in_head = false;

  [[nodiscard]] bool is_parameter() const { return kind != Kind::statistic; }
  [[nodiscard]] bool learns() const { return is_parameter() && !frozen; }
  [[nodiscard]] double fan_in() const { return static_cast<double>(shape.h * shape.w * shape.c); }
};

struct Node {
  Layer layer;
  /// These are positions of earlier nodes.
  std::vector<int> inputs;
  /// This is the shape of the node's output for one image.
  Shape shape;
};

/// The values of --dropout and --drop-path.
struct DropRates {
  double dropout = 0;
  double drop_path = 0;
};

/// The layers and variables of an architecture at one image size, for any batch size.
class Network {
 public:
  /// Records `architecture`, checks it and lays out its variables. A rate that the architecture
  /// does not ask for is a usage error.
  Network(const Architecture& architecture, Shape image, Index classes, DropRates rates = {});

  /// Inputs come before their users; the first node is the image and the last the logits.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<Variable>& variables() const { return variables_; }
  [[nodiscard]] Shape image() const { return nodes_.front().shape; }
  [[nodiscard]] Shape output() const { return nodes_.back().shape; }
  [[nodiscard]] Index classes() const { return output().c; }

  // These cut the network at a node. Each part keeps all variables at their places, so it loads and
  // saves the whole network's weights.
  /// Returns the part whose output is that node's.
  [[nodiscard]] Network up_to(int node) const;
  /// Returns the part whose input is that node's output, as activations and not as pixels. Every
  /// path from the image to the logits must pass through the node.
  [[nodiscard]] Network after(int node) const;

  /// Returns the weight of each head in the loss: 1 for the logits, and then the auxiliary heads'.
  [[nodiscard]] std::vector<double> head_weights() const;

  /// Counts the parameters' elements without padding, as other frameworks do.
  [[nodiscard]] Index parameter_count(bool with_frozen = true) const;
  /// These return the flat buffers' lengths, which include the zeros that align each variable.
  [[nodiscard]] Index parameter_buffer_size() const { return parameter_buffer_size_; }
  [[nodiscard]] Index statistics_buffer_size() const { return statistics_buffer_size_; }

  /// These return the lengths of the buffers' leading parts, which hold the unfrozen variables.
  [[nodiscard]] Index unfrozen_parameter_size() const { return unfrozen_size(true); }
  [[nodiscard]] Index unfrozen_statistics_size() const { return unfrozen_size(false); }

  /// Freezes all variables up to the last one of `layer`. That is a layer's name or a prefix of it,
  /// as "layer3" is of "layer3.0.conv1", or "body" for all but the last layer.
  void freeze_through(std::string_view layer);
  /// Makes each residual branch start as zero, through its last batch norm (Goyal et al. 2017).
  void zero_residual_scales();

  // Models and the functions of residua/layers.h call these while the architecture is recorded.
  Value add_node(Node node);
  int add_variable(Variable variable);
  /// These return the rate of dropout before the last layer, and of stochastic depth at the last
  /// block.
  double dropout_rate();
  double drop_path_rate();
  /// Calls `initializer` on each variable recorded so far, to change its `draw` and `magnitude`.
  void set_initializer(void (*initializer)(Variable&));

 private:
  void check_output(Value output, Index classes) const;
  void mark_heads();
  [[nodiscard]] Network with_nodes(const std::vector<bool>& kept) const;
  void lay_out_variables();
  [[nodiscard]] Index unfrozen_size(bool of_parameters) const;

  DropRates rates_;
  DropRates unclaimed_rates_;
  std::vector<Node> nodes_;
  std::vector<Variable> variables_;
  Index parameter_buffer_size_ = 0;
  Index statistics_buffer_size_ = 0;
};

/// Returns the name without its last part: "layer1.0.conv1" for "layer1.0.conv1.weight".
[[nodiscard]] std::string layer_of(const Variable& variable);

/// Tells for each variable whether the comma-separated `list` names it. An entry is a kind (conv,
/// linear, bias, norm), none, or a pattern such as layer4.* that matches a variable or a layer. An
/// entry that names nothing is a usage error about `option`.
[[nodiscard]] std::vector<bool> select_variables(const Network& network, std::string_view list,
                                                 std::string_view option);

/// Returns how many times each node's output is an input of another node.
[[nodiscard]] std::vector<int> count_uses(const std::vector<Node>& nodes);

/// Tells for each node whether the logits depend on it, and not only an auxiliary head.
[[nodiscard]] std::vector<bool> leads_to_logits(const std::vector<Node>& nodes);

/// Joins the pattern function(norm(a) + norm(b)), or any part of it, into one node wherever nothing
/// else uses the values within it. That node is applied in one pass over memory, after another for
/// each batch norm's statistics. The result computes the same function.
[[nodiscard]] std::vector<Node> join_activations(std::vector<Node> nodes);

}  // namespace residua
