#include "optim/update.h"

#include "graph/backward.h"
#include "graph/buffers.h"

namespace residua {

void append_update(Graph& graph, const Network& network, const Sgd& sgd) {
  const DType type = master_type(graph.precision());
  const Shape flat = vector_shape(network.parameter_buffer_size());
  const TensorId gradients = graph.persistent(buffer::gradients, flat, type);
  const TensorId loss_scale = loss_scale_tensor(graph);
  TensorId overflow;
  if (loss_scale) {
    overflow = graph.transient({}, type);
    graph.add(op::FindOverflow{gradients, overflow});
  }
  graph.add(op::SgdUpdate{.gradients = gradients,
                          .learning_rate = graph.persistent(buffer::learning_rate, {}, type),
                          .loss_scale = loss_scale,
                          .overflow = overflow,
                          .parameters = graph.persistent(buffer::parameters, flat, type),
                          .velocity = graph.persistent(buffer::velocity, flat, type),
                          .momentum = sgd.momentum,
                          .weight_decay = sgd.weight_decay});
  if (loss_scale) graph.add(op::AdjustLossScale{overflow, loss_scale, /*growth_interval=*/1000});
}

}  // namespace residua
