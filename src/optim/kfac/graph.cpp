// K-FAC's part of the programs: gathering the factors, and preconditioning the gradients.
#include <cmath>

#include "graph/backward.h"
#include "graph/buffers.h"
#include "optim/kfac/optimizer.h"

namespace residua {
namespace {

TensorId matrix(Graph& graph, std::string_view buffer, Index at, Index rows, Index columns) {
  const DType type = master_type(graph.precision());
  return graph.persistent(buffer, table_shape(rows, columns), type, at * size_of(type));
}

/// Computes V = G^-1 D A^-1 from a layer's gradient D, whose last column is the bias's and lies
/// elsewhere. It works on the transpose, in which that column is a row and so a slice.
struct LayerPreconditioning {
  /// A variable's columns of D.
  struct Part {
    Index offset, first_column, columns;
  };

  void append(std::string_view result) const {
    const Index bases = layer.bases_at.value();
    const TensorId of_outputs = matrix(graph, buffer::bases, bases + layer.inputs * layer.inputs,
                                       layer.outputs, layer.outputs);
    const TensorId half =
        matrix(graph, buffer::half_preconditioned, 0, layer.inputs, layer.outputs);
    const std::vector<Part> all = parts();

    TensorId sum;
    for (const Part& part : all) {
      const TensorId rows = matrix(graph, buffer::bases, bases + part.first_column * layer.inputs,
                                   part.columns, layer.inputs);
      const TensorId y = !eigen && &part == &all.back() ? half : like(half);
      graph.add(op::MatrixProduct{true, true, rows, slice(buffer::gradients, part), sum, {}, y});
      sum = y;
    }
    if (eigen) {
      const TensorId damped = matrix(graph, buffer::bases, bases + layer.factor_elements(),
                                     layer.inputs, layer.outputs);
      const TensorId scaled = like(half);
      graph.add(op::MatrixProduct{false, false, sum, of_outputs, {}, damped, scaled});
      const TensorId of_inputs = matrix(graph, buffer::bases, bases, layer.inputs, layer.inputs);
      graph.add(op::MatrixProduct{false, false, of_inputs, scaled, {}, {}, half});
    }
    for (const Part& part : all) {
      const TensorId rows = matrix(graph, buffer::half_preconditioned,
                                   part.first_column * layer.outputs, part.columns, layer.outputs);
      graph.add(op::MatrixProduct{false, true, of_outputs, rows, {}, {}, slice(result, part)});
    }
  }

  [[nodiscard]] std::vector<Part> parts() const {
    const Index weights = network.variables()[layer.weight].offset;
    if (!layer.bias) return {{weights, 0, layer.inputs}};
    return {{weights, 0, layer.inputs - 1},
            {network.variables()[*layer.bias].offset, layer.inputs - 1, 1}};
  }

  [[nodiscard]] TensorId slice(std::string_view buffer, const Part& part) const {
    return matrix(graph, buffer, part.offset, layer.outputs, part.columns);
  }

  [[nodiscard]] TensorId like(TensorId id) const {
    return graph.transient(graph[id].shape, graph[id].type);
  }

  Graph& graph;
  const Network& network;
  const KfacLayer& layer;
  bool eigen;
};

}  // namespace

void KfacOptimizer::append_layer_curvature(Graph& graph, int weight, TensorId x,
                                           TensorId dy) const {
  if (!adapts(weight)) return;
  const KfacLayer& layer = *plan_.layer_with(weight);
  const Shape shape = graph[dy].shape;
  const auto images = static_cast<double>(shape.n);
  const auto places = static_cast<double>(shape.h * shape.w);
  // `dy` is of the whole step's mean loss, and the published scales are for this batch's.
  const auto batches =
      static_cast<double>(plan_.parallel.ranks * plan_.parallel.batches_per_update);
  const bool fisher = plan_.kfac.scaling == KfacScaling::sc20;
  const double of_inputs = 1 / (images * std::pow(places, fisher ? 2 : 3));
  const double of_outputs = fisher ? images * places : of_inputs;
  graph.add(
      op::Gram{layer.window,
               layer.bias.has_value(),
               of_inputs,
               x,
               {},
               matrix(graph, buffer::fresh_factors, layer.factors_at, layer.inputs, layer.inputs)});
  graph.add(
      op::Gram{{},
               false,
               batches * batches * of_outputs,
               dy,
               loss_scale_tensor(graph),
               matrix(graph, buffer::fresh_factors, layer.factors_at + layer.inputs * layer.inputs,
                      layer.outputs, layer.outputs)});
}

void KfacOptimizer::finish_curvature(Graph& graph) const {
  const TensorId overflow = append_overflow_check(graph);
  if (plan_.parallel.ranks > 1) {
    const TensorId shared =
        graph.flat(buffer::fresh_factors, plan_.factor_buffer_size - KfacPlan::first_factor_at,
                   KfacPlan::first_factor_at);
    graph.add(op::StartAllReduce{shared, shared, /*mean=*/true});
    graph.add(op::AwaitAllReduces{shared});
  }
  graph.add(op::Blend{graph.flat(buffer::fresh_factors, plan_.factor_buffer_size),
                      graph.flat(buffer::factor_share, 1), overflow,
                      graph.flat(buffer::factors, plan_.factor_buffer_size)});
}

TensorId KfacOptimizer::append_preconditioning(Graph& graph) const {
  const bool alone = plan_.workers == plan_.parallel.ranks;
  for (const KfacLayer& layer : plan_.layers) {
    if (!layer.bases_at) continue;
    LayerPreconditioning{graph, network_, layer, plan_.kfac.method == KfacMethod::eigen}.append(
        alone ? buffer::preconditioned : buffer::own_preconditioned);
  }
  const TensorId all = graph.flat(buffer::preconditioned, network_.live_parameter_size());
  if (alone) return all;
  // Ranks that are a block apart have exactly one worker for each layer among them.
  graph.add(op::StartAllReduce{
      graph.flat(buffer::own_preconditioned, network_.live_parameter_size()), all,
      /*mean=*/false, plan_.workers});
  graph.add(op::AwaitAllReduces{all});
  return all;
}

}  // namespace residua
