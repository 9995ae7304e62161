#include "optim/update.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/buffers.h"
#include "optim/kfac_graph.h"
#include "optim/selection.h"

namespace residua {
namespace {

Index segment_count(const Network& network) {
  return std::ranges::count_if(network.variables(), &Variable::learns);
}

void append_averaging(Graph& graph, const Network& network) {
  const auto blend = [&](std::string_view from, std::string_view to, Index length) {
    if (length == 0) return;
    graph.add(op::Blend{graph.flat(from, length),
                        graph.flat(buffer::average_share, 1),
                        {},
                        graph.flat(to, length)});
  };
  blend(buffer::parameters, buffer::average_parameters, network.parameter_buffer_size());
  blend(buffer::statistics, buffer::average_statistics, network.statistics_buffer_size());
}

}  // namespace

double UpdateSpec::average_share(Index step) const {
  if (step == 0) return 1;
  const auto steps = static_cast<double>(step);
  return 1 - std::min(average_decay.value(), (1 + steps) / (10 + steps));
}

std::vector<double> segment_table(const Network& network, const UpdateSpec& spec,
                                  const KfacPlan* kfac) {
  using op::SegmentRow;
  const std::vector<bool> undecayed = select_variables(network, spec.undecayed, "--no-decay");
  const Index count = segment_count(network);
  std::vector<double> table(SegmentRow::count * count);
  Index column = count;
  for (int i = 0; i < std::ssize(network.variables()); ++i) {
    const Variable& variable = network.variables()[i];
    if (!variable.learns()) continue;
    const bool is_weight =
        variable.kind == Variable::Kind::filter || variable.kind == Variable::Kind::matrix;
    --column;
    table[SegmentRow::end * count + column] = static_cast<double>(
        variable.offset + round_up(variable.shape.elements(), SegmentRow::alignment));
    table[SegmentRow::weight_decay * count + column] =
        (undecayed[i] ? 0 : spec.weight_decay) +
        (variable.kind == Variable::Kind::norm ? 0 : spec.rule.penalty);
    const bool adapted = kfac != nullptr ? kfac->layer_with(i) != nullptr : is_weight;
    table[SegmentRow::adapted * count + column] = adapted ? 1 : 0;
  }
  return table;
}

std::vector<double> decay_in_loss(const Network& network, const UpdateSpec& spec) {
  UpdateSpec counted = spec;
  if (spec.rule.trust > 0 || spec.rule.decoupled_decay) counted.weight_decay = 0;
  const std::vector<double> table = segment_table(network, counted, nullptr);
  const auto row = table.begin() + op::SegmentRow::weight_decay * segment_count(network);
  return {row, row + segment_count(network)};
}

TensorId append_overflow_check(Graph& graph, const Network& network) {
  if (!needs_loss_scaling(graph.precision())) return {};
  const TensorId overflow = graph.transient({}, master_type(graph.precision()));
  graph.add(
      op::FindOverflow{graph.flat(buffer::gradients, network.live_parameter_size()), overflow});
  return overflow;
}

void append_update(Graph& graph, const Network& network, const UpdateSpec& spec,
                   const KfacPlan* kfac) {
  using Kind = op::UpdateRule::Kind;
  const op::UpdateRule& rule = spec.rule;
  const Index count = segment_count(network);
  const auto flat = [&](std::string_view name) {
    return graph.flat(name, network.live_parameter_size());
  };
  op::ApplyUpdate apply;
  apply.rule = rule;
  apply.gradients = flat(buffer::gradients);
  apply.segments =
      graph.persistent(buffer::segments, table_shape(op::SegmentRow::count, count), DType::f64);
  apply.plan =
      graph.transient(table_shape(op::PlanRow::count, count), master_type(graph.precision()));
  apply.learning_rate = graph.flat(buffer::learning_rate, 1);
  apply.overflow = append_overflow_check(graph, network);
  apply.parameters = flat(buffer::parameters);
  apply.velocity = flat(buffer::velocity);
  if (rule.kind != Kind::momentum) apply.squares = flat(buffer::squares);
  if (kfac != nullptr) apply.preconditioned = append_preconditioning(graph, network, *kfac);

  const auto products_if = [&](bool needed, TensorId a, TensorId b) {
    if (!needed) return TensorId{};
    const TensorId sums = graph.transient(vector_shape(count), DType::f64);
    graph.add(op::SegmentProducts{a, b, apply.segments, sums});
    return sums;
  };
  if (spec.measures_parameters) {
    graph.add(op::SegmentProducts{
        apply.parameters, apply.parameters, apply.segments,
        graph.persistent(buffer::parameter_squares, vector_shape(count), DType::f64)});
  }
  const TensorId loss_scale = loss_scale_tensor(graph);
  graph.add(op::PlanUpdate{
      .rule = rule,
      .segments = apply.segments,
      .learning_rate = apply.learning_rate,
      .loss_scale = loss_scale,
      .overflow = apply.overflow,
      .gradient_squares =
          products_if(rule.trust > 0 || rule.clip_norm > 0, apply.gradients, apply.gradients),
      .parameter_squares = products_if(rule.trust > 0, apply.parameters, apply.parameters),
      .agreements =
          products_if(rule.kl_clip > 0 || rule.penalty > 0,
                      rule.penalty > 0 ? apply.parameters : apply.preconditioned, apply.gradients),
      .updates = rule.kind == Kind::adam ? graph.flat(buffer::updates, 1) : TensorId{},
      .plan = apply.plan});
  graph.add(apply);
  if (spec.average_decay) append_averaging(graph, network);
  if (loss_scale) {
    graph.add(op::AdjustLossScale{apply.overflow, loss_scale, spec.loss_scale_interval});
  }
}

}  // namespace residua
