// Turns a FusedConvolution into a launch: the operations that it stands for, the tensors that it
// really reads and writes, and the streams (rows.h) through which its kernel runs the absorbed
// operations.
#include "backend/cpu/fusion.h"
#include "backend/cpu/pointwise.h"

namespace residua::cpu {
namespace {

/// Returns y or dx, or nothing for a weight gradient alone.
TensorId result_of(const FusedConvolution& fused) {
  const op::Convolution& last = fused.convolutions.back();
  if (last.direction == op::ConvDirection::weight_gradient) return {};
  return last.direction == op::ConvDirection::forward ? last.y : last.x;
}

/// Returns the tensor that the convolution writes. If the epilogue has an output, the convolution
/// writes straight into that, and the epilogue then works in place.
TensorId destination_of(const FusedConvolution& fused) {
  if (fused.activation) return fused.activation->y;
  return fused.gate && fused.gate->gated ? fused.gate->gated : result_of(fused);
}

bool is_rectified(const Graph& graph, TensorId id) {
  return std::ranges::any_of(graph.ops(), [&](const Op& operation) {
    if (const auto* joined = std::get_if<op::Concatenate>(&operation))
      return joined->y == id && is_rectified(graph, joined->parts.front());
    const auto* activate = std::get_if<op::Activate>(&operation);
    return activate != nullptr && activate->y == id &&
           (activate->function == Nonlinearity::relu || activate->function == Nonlinearity::relu6);
  });
}

bool is_stored(const op::Operands& operands, TensorId id) {
  return std::ranges::count(operands.writes, id) > 0;
}

/// Returns the gradient that the gate adds to the convolution's result, if there is one.
TensorId other_gradient(const FusedConvolution& fused) {
  const op::GateGradient& gate = fused.gate.value();
  return gate.dy == result_of(fused) ? gate.other_dy : gate.dy;
}

/// Lists the operations in the order in which they take effect.
std::vector<Op> operations_of(const FusedConvolution& fused) {
  std::vector<Op> all;
  if (fused.x_producer) all.emplace_back(*fused.x_producer);
  if (fused.dy_producer) all.emplace_back(*fused.dy_producer);
  all.insert(all.end(), fused.convolutions.begin(), fused.convolutions.end());
  if (fused.moments) all.emplace_back(*fused.moments);
  if (fused.activation) all.emplace_back(*fused.activation);
  if (!fused.gate) return all;
  const op::GateGradient& gate = *fused.gate;
  if (gate.gated && gate.sums) {
    // The gate is listed as two operations, so that an audit can take the sums of the stored
    // gradient. Otherwise it would have to convolve every pixel to check them.
    op::GateGradient storing = gate;
    storing.sums = {};
    all.emplace_back(storing);
    all.emplace_back(
        op::GateGradient{.dy = gate.gated, .x = gate.x, .norm = gate.norm, .sums = gate.sums});
  } else {
    all.emplace_back(gate);
  }
  return all;
}

/// Lets a 1x1 convolution write a residual sum over one of its addends, which saves fetching the
/// sum's own cache lines. That is safe because each pixel is read only once, by the thread that
/// then writes it. A wider window would read pixels that a neighbouring block has already
/// overwritten.
void allow_overwriting(const FusedConvolution& fused, const std::vector<Op>& operations,
                       op::Operands& operands) {
  if (fused.convolutions.front().window != Window{}) return;
  TensorId sum;
  TensorId addend;
  if (fused.gate && fused.gate->gated) {
    sum = fused.gate->gated;
    addend = other_gradient(fused);
  } else if (fused.x_producer && is_stored(operands, fused.x_producer->y)) {
    sum = fused.x_producer->y;
    addend = fused.x_producer->residual;
  }
  Index reads = 0;
  for (const Op& operation : operations)
    reads += std::ranges::count(operands_of(operation).reads, addend);
  if (!addend || reads != 1) return;
  // Only a launch's first output can take an input's place.
  std::iter_swap(operands.writes.begin(), std::ranges::find(operands.writes, sum));
  operands.overwritable = {addend};
}

RowSink sink_of(const Graph& graph, const FusedConvolution& fused, const ConvProblem& problem,
                const Addresses& at) {
  const Shape shape = problem.direction == op::ConvDirection::forward ? problem.y : problem.x;
  RowSink sink{{problem.type, shape.c, at[destination_of(fused)]}};
  if (fused.moments) sink.sums = at.as<double>(fused.moments->sums);
  if (fused.activation)
    sink.activation.emplace(activate_args(graph, *fused.activation, at)).x = sink.result.start;
  if (const auto& gate = fused.gate) {
    const std::byte* other = at[other_gradient(fused)];
    // If the memory plan has put the sum over the other gradient, the product accumulates onto it.
    sink.adds = other == at[destination_of(fused)];
    sink.gate = gate_args(graph, *gate, at);
    sink.gate->dy = sink.result.start;
    sink.gate->other_dy = sink.adds ? nullptr : other;
    sink.sums = at.as<double>(gate->sums);
  }
  return sink;
}

ConvStreams streams_of(const Graph& graph, const FusedConvolution& fused,
                       const ConvProblem& problem, const op::Operands& operands,
                       const Addresses& at) {
  const op::Convolution& first = fused.convolutions.front();
  ConvStreams streams{{{problem.type, problem.x.c, at[first.x]}},
                      {{problem.type, problem.y.c, at[first.y]}},
                      sink_of(graph, fused, problem, at)};
  streams.w = at.as<float>(fused.convolutions.back().w);
  streams.dw = at.as<float>(first.w);
  if (fused.x_producer) {
    streams.x.activation = activate_args(graph, *fused.x_producer, at);
    if (!is_stored(operands, first.x)) streams.x.stored.start = nullptr;
  }
  if (fused.dy_producer) {
    streams.dy.gradient = norm_gradient_args(graph, *fused.dy_producer, at);
    if (!is_stored(operands, first.y)) streams.dy.stored.start = nullptr;
  }
  return streams;
}

}  // namespace

Launch convolution_launch(const Graph& graph, const ConvChooser& chooser,
                          const FusedConvolution& fused, op::Operands operands) {
  ConvProblem problem = chooser.problem_of(graph, fused.convolutions.front());
  problem.x_is_rectified = is_rectified(graph, fused.convolutions.front().x);
  const OwnConvolution own =
      own_convolution(problem, method_for(problem), fused.convolutions.size() == 2);
  const std::vector<Op> operations = operations_of(fused);
  // The convolution needs a place for its result even if only the epilogue reads that.
  if (const TensorId destination = destination_of(fused);
      destination && !is_stored(operands, destination))
    operands.writes.push_back(destination);
  allow_overwriting(fused, operations, operands);
  const auto bind = [=, &graph, bind_streams = own.bind](const Addresses& at, std::byte* scratch) {
    ConvStreams streams = streams_of(graph, fused, problem, operands, at);
    streams.scratch = scratch;
    return bind_streams(streams);
  };
  return {operations, operands, own.scratch_bytes, own.implementation, bind, own.tolerance};
}

}  // namespace residua::cpu
