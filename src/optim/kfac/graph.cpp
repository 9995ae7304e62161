// K-FAC's part of the programs: gathering the factors, and preconditioning the gradients.
#include <cmath>

#include "graph/backward.h"
#include "graph/buffers.h"
#include "optim/kfac/optimizer.h"

namespace residua {
namespace {

TensorId matrix(Graph& graph, std::string_view buffer, Index at, Index rows, Index columns) {
  return graph.master_slice(buffer, table_shape(rows, columns), at);
}

/// Computes V = G^-1 D A^-1 from a layer's gradient D. With eigenvectors Qa and Qg, and `*` element
/// by element:
///   eigen:   H = Qa ((Qa' D' Qg) * damped), V = Qg H'
///   inverse: H = A^-1 D',                   V = G^-1 H'
/// D's last column is the bias's gradient, which lies elsewhere in the buffer. H is transposed so
/// that this column becomes a row, and so a contiguous slice.
struct LayerPreconditioning {
  /// The columns of D that belong to one variable, which lies at `offset` in the flat buffers.
  struct Part {
    Index offset, first_column, columns;
  };

  void append(std::string_view result) const {
    const Index bases = layer.bases_at.value();
    const TensorId g_basis = matrix(graph, buffer::bases, bases + layer.inputs * layer.inputs,
                                    layer.outputs, layer.outputs);
    const TensorId half =
        matrix(graph, buffer::half_preconditioned, 0, layer.inputs, layer.outputs);
    const std::vector<Part> parts = variable_parts();

    TensorId sum;
    for (const Part& part : parts) {
      const TensorId rows = matrix(graph, buffer::bases, bases + part.first_column * layer.inputs,
                                   part.columns, layer.inputs);
      const TensorId y = !eigen && &part == &parts.back() ? half : graph.transient_like(half);
      graph.add(op::MatrixProduct{true, true, rows, slice(buffer::gradients, part), sum, {}, y});
      sum = y;
    }
    if (eigen) {
      const TensorId damped = matrix(graph, buffer::bases, bases + layer.factor_elements(),
                                     layer.inputs, layer.outputs);
      const TensorId scaled = graph.transient_like(half);
      graph.add(op::MatrixProduct{false, false, sum, g_basis, {}, damped, scaled});
      const TensorId a_basis = matrix(graph, buffer::bases, bases, layer.inputs, layer.inputs);
      graph.add(op::MatrixProduct{false, false, a_basis, scaled, {}, {}, half});
    }
    for (const Part& part : parts) {
      const TensorId rows = matrix(graph, buffer::half_preconditioned,
                                   part.first_column * layer.outputs, part.columns, layer.outputs);
      graph.add(op::MatrixProduct{false, true, g_basis, rows, {}, {}, slice(result, part)});
    }
  }

  [[nodiscard]] std::vector<Part> variable_parts() const {
    const Index weights = network.variables()[layer.weight].offset;
    if (!layer.bias) return {{weights, 0, layer.inputs}};
    return {{weights, 0, layer.inputs - 1},
            {network.variables()[*layer.bias].offset, layer.inputs - 1, 1}};
  }

  [[nodiscard]] TensorId slice(std::string_view buffer, const Part& part) const {
    return matrix(graph, buffer, part.offset, layer.outputs, part.columns);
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
  const auto positions = static_cast<double>(shape.h * shape.w);
  // `dy` is the gradient of the global batch's mean loss, but the Fisher matrix takes the mean over
  // this batch alone. Version 0.3.2 takes that over one rank's accumulated batches.
  const bool fisher = plan_.kfac.scaling == KfacScaling::sc20;
  const auto batches =
      static_cast<double>(plan_.parallel.ranks * (fisher ? plan_.parallel.batches_per_update : 1));
  const double a_scale = 1 / (images * std::pow(positions, fisher ? 2 : 3));
  const double g_scale = batches * batches * (fisher ? images * positions : a_scale);
  const auto factor = [&](Index offset, Index side) {
    return matrix(graph, buffer::fresh_factors, layer.factors_at + offset, side, side);
  };
  graph.add(
      op::Gram{layer.window, layer.bias.has_value(), a_scale, x, {}, factor(0, layer.inputs)});
  graph.add(op::Gram{{},
                     false,
                     g_scale,
                     dy,
                     loss_scale_tensor(graph),
                     factor(layer.inputs * layer.inputs, layer.outputs)});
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
  const bool preconditions_all = plan_.workers == plan_.parallel.ranks;
  for (const KfacLayer& layer : plan_.layers) {
    if (!layer.bases_at) continue;
    LayerPreconditioning{graph, network_, layer, plan_.kfac.method == KfacMethod::eigen}.append(
        preconditions_all ? buffer::preconditioned : buffer::own_preconditioned);
  }
  const TensorId all = graph.flat(buffer::preconditioned, network_.unfrozen_parameter_size());
  if (preconditions_all) return all;
  // Among ranks that are equal modulo the block length, exactly one is a worker for each layer and
  // the others hold zeros, so their sum is the whole result.
  graph.add(op::StartAllReduce{
      graph.flat(buffer::own_preconditioned, network_.unfrozen_parameter_size()), all,
      /*mean=*/false, plan_.workers});
  graph.add(op::AwaitAllReduces{all});
  return all;
}

}  // namespace residua
