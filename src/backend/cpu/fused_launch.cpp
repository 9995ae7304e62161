#include "backend/cpu/fused_launch.h"

#include "base/parallel.h"

namespace residua::cpu {
namespace {

TensorId result_of(const FusedWork& work) {
  const op::Convolution& last = work.convolutions.back();
  if (last.direction == op::ConvDirection::weight_gradient) return {};
  return last.direction == op::ConvDirection::forward ? last.y : last.x;
}

/// The operation after the convolution may work in place, in its own output.
TensorId home_of_result(const FusedWork& work) {
  if (work.activation) return work.activation->y;
  return work.gate && work.gate->gated ? work.gate->gated : result_of(work);
}

/// What the gate adds to the convolution's result.
TensorId other_gradient(const FusedWork& work) {
  const op::GateGradient& gate = work.gate.value();
  return gate.dy == result_of(work) ? gate.other_dy : gate.dy;
}

std::vector<Op> operations_of(const FusedWork& work) {
  std::vector<Op> all;
  if (work.makes_x) all.emplace_back(*work.makes_x);
  if (work.makes_dy) all.emplace_back(*work.makes_dy);
  all.insert(all.end(), work.convolutions.begin(), work.convolutions.end());
  if (work.moments) all.emplace_back(*work.moments);
  if (work.activation) all.emplace_back(*work.activation);
  if (!work.gate) return all;
  const op::GateGradient& gate = *work.gate;
  if (gate.gated && gate.sums) {
    // As two, so that an audit takes the sums of what was stored and need not convolve every pixel.
    all.emplace_back(op::GateGradient{gate.dy, gate.other_dy, gate.mask, {}, {}, gate.gated, {}});
    all.emplace_back(op::GateGradient{gate.gated, {}, {}, gate.x, gate.norm, {}, gate.sums});
  } else {
    all.emplace_back(gate);
  }
  return all;
}

/// A 1x1 convolution may write a sum over one of its terms, which saves fetching the sum's place.
void allow_overwriting(const FusedWork& work, const std::vector<Op>& operations,
                       op::Operands& touched) {
  if (work.convolutions.front().window != Window{}) return;
  TensorId sum;
  TensorId term;
  if (work.gate && work.gate->gated) {
    sum = work.gate->gated;
    term = other_gradient(work);
  } else if (work.makes_x && work.stores_x) {
    sum = work.makes_x->y;
    term = work.makes_x->residual;
  }
  Index reads = 0;
  for (const Op& operation : operations)
    reads += std::ranges::count(operands_of(operation).reads, term);
  if (!term || reads != 1) return;
  std::iter_swap(touched.writes.begin(), std::ranges::find(touched.writes, sum));
  touched.overwritable = {term};
}

op::Operands touched_by(const FusedWork& work, const std::vector<Op>& operations) {
  op::Operands touched;
  for (const Op& operation : operations) {
    const op::Operands own = operands_of(operation);
    for (const TensorId id : own.reads) {
      if (std::ranges::count(touched.writes, id) + std::ranges::count(touched.reads, id) == 0)
        touched.reads.push_back(id);
    }
    touched.writes.insert(touched.writes.end(), own.writes.begin(), own.writes.end());
  }
  if (work.makes_x && !work.stores_x) std::erase(touched.writes, work.makes_x->y);
  if (work.makes_dy && !work.stores_dy) std::erase(touched.writes, work.makes_dy->dx);
  if (home_of_result(work) != result_of(work)) std::erase(touched.writes, result_of(work));
  allow_overwriting(work, operations, touched);
  return touched;
}

RowSink sink_of(const FusedWork& work, Index channels, const Addresses& at, std::byte* scratch) {
  RowSink sink{channels, at.as<float>(home_of_result(work))};
  sink.scratch = scratch;
  if (work.moments) sink.sums = at.as<double>(work.moments->sums);
  if (work.activation)
    sink.activation.emplace(activation_args(*work.activation, channels, at)).x = sink.values;
  if (const auto& gate = work.gate) {
    const std::byte* other = at[other_gradient(work)];
    sink.adds = other == at[home_of_result(work)];
    sink.gate = {DType::f32,
                 channels,
                 sink.values,
                 sink.adds ? nullptr : other,
                 at.as<std::uint8_t>(gate->mask),
                 at[gate->x],
                 at.as<float>(gate->norm),
                 at[gate->gated]};
    sink.sums = at.as<double>(gate->sums);
  }
  return sink;
}

ConvStreams streams_of(const FusedWork& work, const ConvProblem& problem, const Addresses& at) {
  const op::Convolution& first = work.convolutions.front();
  ConvStreams streams{{problem.x.c, at.as<float>(first.x)}, {problem.y.c, at.as<float>(first.y)}};
  streams.w = at.as<float>(work.convolutions.back().w);
  streams.dw = at.as<float>(first.w);
  if (work.makes_x) {
    streams.x.activation = activation_args(*work.makes_x, problem.x.c, at);
    if (!work.stores_x) streams.x.stored = nullptr;
  }
  if (const auto& op = work.makes_dy) {
    streams.dy.gradient = {DType::f32, problem.y.c,
                           at[op->dy], at.as<std::uint8_t>(op->mask),
                           at[op->x],  at.as<float>(op->dx_coeffs),
                           nullptr};
    if (!work.stores_dy) streams.dy.stored = nullptr;
  }
  return streams;
}

}  // namespace

ActivateArgs activation_args(const op::Activate& op, Index channels, const Addresses& at) {
  return {DType::f32,
          channels,
          at[op.x],
          at.as<float>(op.norm),
          at[op.residual],
          at.as<float>(op.residual_norm),
          op.relu,
          at[op.y],
          at.as<std::uint8_t>(op.mask)};
}

Launch fused_launch(const Graph& graph, const ConvChooser& chooser, const FusedWork& work) {
  const ConvProblem problem = chooser.problem_of(graph, work.convolutions.front());
  const OwnConvolution own =
      own_convolution(problem, chooser.method_for(problem), work.convolutions.size() == 2);
  const Index channels =
      problem.direction == op::ConvDirection::forward ? problem.y.c : problem.x.c;
  const Index sums_bytes = RowSink::scratch_bytes(channels, thread_count());
  const std::vector<Op> operations = operations_of(work);
  const auto bind = [=, bind_streams = own.bind](const Addresses& at, std::byte* scratch) {
    ConvStreams streams = streams_of(work, problem, at);
    streams.result = sink_of(work, channels, at, scratch);
    streams.scratch = scratch + sums_bytes;
    return bind_streams(streams);
  };
  return {operations,
          touched_by(work, operations),
          sums_bytes + own.scratch_bytes,
          own.implementation,
          bind,
          own.tolerance};
}

}  // namespace residua::cpu
