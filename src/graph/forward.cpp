// Builds the forward pass: joins the network's nodes, and then has each append its operations in
// order. Nothing here decides what to keep for the backward pass. An activation stays alive simply
// because a later operation reads it (backend/memory_plan.h).
#include "graph/forward.h"

#include "graph/buffers.h"

namespace residua {

TensorId ForwardNode::variable(std::optional<int> position) const {
  if (!position) return {};
  const Variable& wanted = network.variables()[*position];
  if (wanted.learns()) tensors.wants_gradient = true;
  const bool averaged = options.averaged && pass == Pass::inference;
  return graph.master_slice(buffer_of(wanted, averaged), wanted.shape, wanted.offset);
}

TensorId ForwardNode::save(Shape shape, DType type) const {
  if (pass == Pass::training && tensors.wants_gradient)
    tensors.saved = graph.transient(shape, type);
  return tensors.saved;
}

ForwardPass append_forward(Graph& graph, const Network& network, Index batch_size, Pass pass,
                           const ForwardOptions& options) {
  if (pass == Pass::accumulation || pass == Pass::curvature) pass = Pass::training;
  ForwardPass forward{join_activations(network.nodes()), {}, options.norm_ranks, options.loss};
  forward.tensors.resize(forward.nodes.size());
  const std::vector<bool> leads = leads_to_logits(forward.nodes);
  const DType type = activation_type(graph.precision());
  // A part of a network reads only some of the variables, but loads and saves them all.
  graph.flat(buffer::parameters, network.parameter_buffer_size());
  if (network.statistics_buffer_size() > 0)
    graph.flat(buffer::statistics, network.statistics_buffer_size());
  for (std::size_t i = 0; i < forward.nodes.size(); ++i) {
    if (pass != Pass::training && !leads[i]) continue;
    const Node& node = forward.nodes[i];
    const Shape shape{batch_size, node.shape.h, node.shape.w, node.shape.c};
    NodeTensors& tensors = forward.tensors[i];
    tensors.value = i + 1 == forward.nodes.size() ? graph.persistent(buffer::logits, shape, type)
                                                  : graph.transient(shape, type);
    ForwardNode step{graph, network, options, pass, {}, tensors};
    for (const int input : node.inputs) {
      step.inputs.push_back(forward.tensors[input].value);
      if (forward.tensors[input].wants_gradient) tensors.wants_gradient = true;
    }
    std::visit([&](const auto& layer) { layer.forward(step); }, node.layer);
  }
  return forward;
}

std::string_view buffer_of(const Variable& variable, bool averaged) {
  if (averaged)
    return variable.is_parameter() ? buffer::average_parameters : buffer::average_statistics;
  return variable.is_parameter() ? buffer::parameters : buffer::statistics;
}

}  // namespace residua
