#include "optim/optimizer.h"

#include <algorithm>

#include "graph/backward.h"
#include "graph/buffers.h"
#include "optim/kfac/optimizer.h"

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

std::unique_ptr<Optimizer> make_optimizer(const Network& network, const UpdateSpec& spec,
                                          const DataParallel& parallel) {
  if (spec.kfac) return std::make_unique<KfacOptimizer>(network, spec, parallel);
  return std::make_unique<Optimizer>(network, spec);
}

void Optimizer::initialize(OptimizerHost& host) const {
  if (spec_.first_square == 0) return;
  host.write(
      buffer::squares, 0,
      std::vector(network_.unfrozen_parameter_size(), static_cast<float>(spec_.first_square)));
}

std::vector<std::string_view> Optimizer::state_buffers() const {
  using namespace buffer;
  return {parameters, statistics, velocity,           squares,
          loss_scale, updates,    average_parameters, average_statistics};
}

bool Optimizer::adapts(int variable) const {
  const Variable::Kind kind = network_.variables()[variable].kind;
  return kind == Variable::Kind::filter || kind == Variable::Kind::matrix;
}

// The flat buffers hold the variables in reverse order, so the columns fill from the right.
std::vector<double> Optimizer::segments(double weight_decay) const {
  using op::SegmentRow;
  const std::vector<bool> undecayed = select_variables(network_, spec_.undecayed, "no-decay");
  const Index count = segment_count(network_);
  std::vector<double> table(SegmentRow::count * count);
  Index column = count;
  for (int i = 0; i < std::ssize(network_.variables()); ++i) {
    const Variable& variable = network_.variables()[i];
    if (!variable.learns()) continue;
    --column;
    table[SegmentRow::end * count + column] = static_cast<double>(
        variable.offset + round_up(variable.shape.elements(), SegmentRow::alignment));
    table[SegmentRow::weight_decay * count + column] =
        (undecayed[i] ? 0 : weight_decay) +
        (variable.kind == Variable::Kind::norm ? 0 : spec_.rule.penalty);
    table[SegmentRow::adapted * count + column] = adapts(i) ? 1 : 0;
  }
  return table;
}

std::vector<double> Optimizer::decay_in_loss() const {
  // The decay of LARS and AdamW is not the gradient of any loss.
  const bool decoupled = spec_.rule.trust > 0 || spec_.rule.decoupled_decay;
  const std::vector<double> table = segments(decoupled ? 0 : spec_.weight_decay);
  const auto row = table.begin() + op::SegmentRow::weight_decay * segment_count(network_);
  return {row, row + segment_count(network_)};
}

TensorId Optimizer::append_overflow_check(Graph& graph) const {
  if (!needs_loss_scaling(graph.precision())) return {};
  const TensorId overflow = graph.master_transient({});
  graph.add(op::FindOverflow{graph.flat(buffer::gradients, network_.unfrozen_parameter_size()),
                             overflow});
  return overflow;
}

void Optimizer::append_update(Graph& graph) const {
  using Kind = op::UpdateRule::Kind;
  const op::UpdateRule& rule = spec_.rule;
  const Index count = segment_count(network_);
  const auto flat = [&](std::string_view name) {
    return graph.flat(name, network_.unfrozen_parameter_size());
  };
  op::ApplyUpdate apply;
  apply.rule = rule;
  apply.gradients = flat(buffer::gradients);
  apply.segments =
      graph.persistent(buffer::segments, table_shape(op::SegmentRow::count, count), DType::f64);
  apply.plan = graph.master_transient(table_shape(op::PlanRow::count, count));
  apply.learning_rate = graph.flat(buffer::learning_rate, 1);
  apply.overflow = append_overflow_check(graph);
  apply.parameters = flat(buffer::parameters);
  apply.velocity = flat(buffer::velocity);
  if (rule.kind != Kind::momentum) apply.squares = flat(buffer::squares);
  apply.preconditioned = append_preconditioning(graph);

  const auto products_if = [&](bool needed, TensorId a, TensorId b) {
    if (!needed) return TensorId{};
    const TensorId sums = graph.transient(vector_shape(count), DType::f64);
    graph.add(op::SegmentProducts{a, b, apply.segments, sums});
    return sums;
  };
  if (spec_.measures_parameters) {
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
      .gradient_dots =
          products_if(rule.kl_clip > 0 || rule.penalty > 0,
                      rule.penalty > 0 ? apply.parameters : apply.preconditioned, apply.gradients),
      .updates = rule.kind == Kind::adam ? graph.flat(buffer::updates, 1) : TensorId{},
      .plan = apply.plan});
  graph.add(apply);
  if (spec_.average_decay) append_averaging(graph, network_);
  if (loss_scale) {
    graph.add(op::AdjustLossScale{apply.overflow, loss_scale, spec_.loss_scale_interval});
  }
}

}  // namespace residua
