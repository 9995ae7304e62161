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
  /// A ReLU or a dropout saves a mask, and a max pooling its argmax.
  TensorId mask;
  TensorId argmax;
  /// These are tables of op::NormRow. A dropout keeps its scale in `norm`.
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
};

/// What the forward pass hands to the backward pass: the nodes after fusion, and each one's
/// tensors.
struct ForwardPass {
  std::vector<Node> nodes;
  std::vector<NodeTensors> tensors;
  Index norm_ranks = 1;
};

/// Appends the operations that take buffer::pixels to buffer::logits. A frozen batch norm always
/// uses its running statistics.
ForwardPass append_forward(Graph& graph, const Network& network, Index batch_size, Pass pass,
                           const ForwardOptions& options);

/// Appends a dropout's masking and scaling, which are the same forward and backward. Outside
/// training the node has neither mask nor scale, and this is a copy.
void append_dropout(Graph& graph, const NodeTensors& node, TensorId from, TensorId to);

/// Returns the name of the buffer that holds a variable or, if `averaged`, its moving average.
[[nodiscard]] std::string_view buffer_of(const Variable& variable, bool averaged = false);

}  // namespace residua
