#pragma once

#include <vector>

#include "graph/batch.h"
#include "graph/graph.h"
#include "graph/network.h"

namespace residua {

enum class Pass {
  /// Normalises by the batch, updates the running statistics and keeps what gradients need.
  training,
  /// The same, for a batch whose gradients are set aside until its step's last.
  accumulation,
  /// Trains, gathers a second-order optimizer's statistics, and stops before the update.
  curvature,
  /// That update alone. It has no forward pass.
  update,
  /// Normalises by the running statistics.
  inference,
  /// Sets the running statistics to the batch's, so that untrained weights infer finite numbers.
  calibration,
};

/// The tensors of one node that the backward pass may read.
struct NodeTensors {
  TensorId value;
  /// A ReLU's or a dropout's mask, or a pooling's winners.
  TensorId choices;
  TensorId norm;
  TensorId residual_norm;
  /// It depends on a variable that learns.
  bool wants_gradient = false;
};

struct ForwardOptions {
  PixelStatistics statistics = {};
  /// Batch norm takes its statistics over so many ranks, which is one or all.
  Index norm_ranks = 1;
  /// Inference reads the variables' running averages.
  bool averaged = false;
};

/// The nodes after fusion, each with its tensors.
struct ForwardPass {
  std::vector<Node> nodes;
  std::vector<NodeTensors> tensors;
  Index norm_ranks = 1;
};

/// Appends the operations that take buffer::pixels to buffer::logits. A frozen batch norm always
/// uses its running statistics.
ForwardPass append_forward(Graph& graph, const Network& network, Index batch_size, Pass pass,
                           const ForwardOptions& options);

/// Masks and scales as a dropout's node does, which is the same in both directions.
void append_dropout(Graph& graph, const NodeTensors& node, TensorId from, TensorId to);

/// The slice of `buffer` that belongs to a variable.
TensorId variable_tensor(Graph& graph, const Variable& variable, std::string_view buffer);
TensorId variable_tensor(Graph& graph, const Variable& variable);

/// The buffer that holds a variable, or its running average.
[[nodiscard]] std::string_view home_of(const Variable& variable, bool averaged = false);

}  // namespace residua
