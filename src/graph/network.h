// A Network is the record of a model: its layers as nodes, and its variables with their places in
// two flat buffers, one for parameters and one for statistics. It has no batch size, precision or
// memory. forward.h and backward.h turn it into the operations of a Graph.
//
// The buffers hold the last layer's variables first, the order in which the backward pass finishes
// their gradients. So the finished gradients always form one slice that can be all-reduced, and
// frozen variables, which belong to the first layers, form a tail that the update leaves out.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/window.h"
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

  [[nodiscard]] bool is_parameter() const { return kind != Kind::statistic; }
  [[nodiscard]] bool learns() const { return is_parameter() && !frozen; }
  [[nodiscard]] double fan_in() const { return static_cast<double>(shape.h * shape.w * shape.c); }
};

// A layer refers to its variables by their positions in Network::variables().
namespace layer {

struct Input {};

struct Conv {
  Window window;
  Index groups = 1;
  int weight = 0;
};

struct Bias {
  int bias = 0;
};

struct Norm {
  int gamma = 0, beta = 0, running_mean = 0, running_variance = 0;
  BatchNormOptions options;
};

/// Computes relu(norm(first input) + residual_norm(second input)), where every part is optional.
/// batch_norm(), add() and relu() each record a node with one part, and fusion joins them.
struct Activation {
  std::optional<Norm> norm = {};
  std::optional<Norm> residual_norm = {};
  bool relu = false;
};

struct MaxPool {
  Window window;
};

struct GlobalAveragePool {};

struct Subsample {
  Index stride = 1;
};

struct Dropout {
  double rate = 0;
  /// This number is unique among the network's dropouts.
  int number = 0;

  // The host fills both buffers: once with a table of op::NormRow whose scale is 1 / (1 - rate),
  // and before each step with a new mask.
  [[nodiscard]] std::string table_buffer() const {
    return "dropout_table_" + std::to_string(number);
  }
  [[nodiscard]] std::string mask_buffer() const { return "dropout_mask_" + std::to_string(number); }
};

}  // namespace layer

using Layer =
    std::variant<layer::Input, layer::Conv, layer::Bias, layer::Activation, layer::MaxPool,
                 layer::GlobalAveragePool, layer::Subsample, layer::Dropout>;

struct Node {
  Layer layer;
  /// These are positions of earlier nodes.
  std::vector<int> inputs;
  /// This is the shape of the node's output for one image.
  Shape shape;
};

/// The layers and variables of an architecture at one image size, for any batch size.
class Network {
 public:
  /// Records `architecture`, checks it and lays out its variables.
  Network(const Architecture& architecture, Shape image, Index classes);

  /// Inputs come before their users; the first node is the image and the last the logits.
  [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
  [[nodiscard]] const std::vector<Variable>& variables() const { return variables_; }
  [[nodiscard]] Shape image() const { return nodes_.front().shape; }
  [[nodiscard]] Index classes() const { return nodes_.back().shape.c; }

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
  /// Calls `initializer` on each variable recorded so far, to change its `draw` and `magnitude`.
  void set_initializer(void (*initializer)(Variable&));

 private:
  void check_output(Value output, Index classes) const;
  void lay_out_variables();
  [[nodiscard]] Index unfrozen_size(bool of_parameters) const;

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

/// Joins the pattern relu(norm(a) + norm(b)), or any part of it, into one node wherever nothing
/// else uses the values within it. That node is applied in one pass over memory, after another for
/// each batch norm's statistics. The result computes the same function.
[[nodiscard]] std::vector<Node> fuse_activations(std::vector<Node> nodes);

}  // namespace residua
