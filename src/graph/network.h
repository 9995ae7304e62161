#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/window.h"
#include "residua/layers.h"

namespace residua {

/// A named tensor that a weights file holds.
struct Variable {
  enum class Kind { filter, matrix, bias, norm, statistic };
  /// A truncated normal is cut at twice its deviation.
  enum class Draw { constant, normal, truncated_normal, uniform };

  std::string name;
  Kind kind = Kind::bias;
  Shape shape;
  Draw draw = Draw::constant;
  /// The constant, the normal's deviation or the uniform's bound.
  double magnitude = 0;
  /// In elements, within the flat parameter buffer or, for a statistic, the statistics buffer.
  Index offset = 0;

  /// Training leaves it as it is.
  bool frozen = false;

  [[nodiscard]] bool trained() const { return kind != Kind::statistic; }
  [[nodiscard]] bool learns() const { return trained() && !frozen; }
};

// Integers in layers are positions in Network::variables().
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

/// relu(norm(first input) + residual_norm(second input)). A model sets one part per node, and
/// fusion joins them.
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
  /// Tells it from the network's others.
  int number = 0;

  // The host writes both: a table of op::NormRow that scales, and before each step a mask.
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
  /// Positions of earlier nodes.
  std::vector<int> inputs;
  /// Of its output for one image.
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

  /// Trained values, as a framework would count them.
  [[nodiscard]] Index parameter_count(bool with_frozen = true) const;
  /// Lengths of the flat buffers, with the zeros that align each variable.
  [[nodiscard]] Index parameter_buffer_size() const { return parameter_buffer_size_; }
  [[nodiscard]] Index statistics_buffer_size() const { return statistics_buffer_size_; }

  /// The first parts of those buffers, which belong to the variables that are not frozen.
  [[nodiscard]] Index live_parameter_size() const { return live_size(true); }
  [[nodiscard]] Index live_statistics_size() const { return live_size(false); }

  /// Freezes the variables up to the last one of `layer`, which is a name or its first parts, as
  /// "layer3" is of "layer3.0.conv1". "body" is all but the last layer.
  void freeze_through(std::string_view layer);
  /// Makes each residual branch start as zero, through its last batch norm (Goyal et al. 2017).
  void zero_residual_scales();

  // For the layer functions, while the architecture is being recorded.
  Value add_node(Node node);
  int add_variable(Variable variable);
  /// Lets `choose` change how each variable so far is drawn.
  void redraw(void (*choose)(Variable&));

 private:
  void check_output(Value output, Index classes) const;
  void lay_out_variables();
  [[nodiscard]] Index live_size(bool trained) const;

  std::vector<Node> nodes_;
  std::vector<Variable> variables_;
  Index parameter_buffer_size_ = 0;
  Index statistics_buffer_size_ = 0;
};

/// The name without its last part: "layer1.0.conv1" for "layer1.0.conv1.weight".
[[nodiscard]] std::string layer_of(const Variable& variable);

/// How many times each node's output is used by another node.
[[nodiscard]] std::vector<int> count_uses(const std::vector<Node>& nodes);

}  // namespace residua
