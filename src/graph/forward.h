#pragma once

#include <vector>

#include "graph/batch.h"
#include "graph/graph.h"
#include "graph/network.h"

namespace residua {

/// The kinds of program. A run compiles one Graph for each that it needs.
enum class Pass {
  /// Makes a whole step: the forward pass, the loss, the backward pass with its all-reduces, and
  /// the update. Batch norm uses the batch's statistics and updates the running ones.
  training,
  /// Trains on a micro-batch that is not its step's last: it accumulates the gradients and does not
  /// update.
  accumulation,
  /// Trains, gathers a second-order optimizer's statistics, and stops before the update.
  curvature,
  /// Makes only the update that follows `curvature`. It has no forward pass.
  update,
  /// Normalises by the running statistics.
  inference,
  /// Sets the running statistics to the batch's, so that untrained weights infer finite numbers.
  calibration,
};

/// The tensors of one node that the backward pass may read.
struct NodeTensors {
  TensorId value;
  /// A ReLU saves its mask, a max pooling its argmax, and a layer norm its inverse deviations.
  TensorId saved;
  /// These are tables of op::NormRow.
  TensorId norm;
  TensorId residual_norm;
  /// The node's output depends on a variable that learns, so the backward pass must visit it.
  bool wants_gradient = false;
};

struct ForwardOptions {
  PixelStatistics statistics = {};
  /// Batch norm takes its statistics over this many ranks, which is one or all.
  Index norm_ranks = 1;
  /// Inference reads the variables' moving averages in place of the variables.
  bool averaged = false;
  DType pixel_type = DType::u8;
  Loss loss = Loss::softmax_cross_entropy;
};

/// What the forward pass hands to the backward pass: the joined nodes, and each one's
/// tensors.
struct ForwardPass {
  std::vector<Node> nodes;
  std::vector<NodeTensors> tensors;
  Index norm_ranks = 1;
  Loss loss = Loss::softmax_cross_entropy;
};

/// What a layer works with while it appends its forward operations.
struct ForwardNode {
  Graph& graph;
  const Network& network;
  const ForwardOptions& options;
  /// This is training, inference or calibration.
  Pass pass;
  std::vector<TensorId> inputs;
  /// The output's tensor has been declared already.
  NodeTensors& tensors;

  [[nodiscard]] Shape output_shape() const { return graph[tensors.value].shape; }
  /// Declares a variable's tensor. If the variable learns, the node then wants a gradient.
  [[nodiscard]] TensorId variable(std::optional<int> position) const;
  /// Declares NodeTensors::saved, unless the backward pass will not reach this node. Call it after
  /// variable().
  [[nodiscard]] TensorId save(Shape shape, DType type) const;
};

/// Appends the operations that take buffer::pixels to buffer::logits. A frozen batch norm always
/// uses its running statistics.
ForwardPass append_forward(Graph& graph, const Network& network, Index batch_size, Pass pass,
                           const ForwardOptions& options);

/// Returns the name of the buffer that holds a variable or, if `averaged`, its moving average.
[[nodiscard]] std::string_view buffer_of(const Variable& variable, bool averaged = false);

}  // namespace residua
