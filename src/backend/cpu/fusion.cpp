#include "backend/cpu/fusion.h"

#include "backend/cpu/pointwise.h"
#include "backend/onednn.h"
#include "base/overloaded.h"

namespace residua::cpu {
namespace {

/// Sorts a region's operations by their roles. An op::Activate before the convolutions feeds them.
FusedConvolution roles_in(const std::vector<Op>& operations) {
  FusedConvolution fused;
  const auto take_activation = [&](const op::Activate& op) {
    (fused.convolutions.empty() ? fused.x_producer : fused.activation) = op;
  };
  for (const Op& operation : operations) {
    std::visit(
        Overloaded{[&](const op::Convolution& op) { fused.convolutions.push_back(op); },
                   take_activation, [&](const op::NormDataGradient& op) { fused.dy_producer = op; },
                   [&](const op::ChannelMoments& op) { fused.moments = op; },
                   [&](const op::GateGradient& op) { fused.gate = op; }, [](const auto&) {}},
        operation);
  }
  return fused;
}

/// Returns nothing unless the region is a convolution and an epilogue, for which oneDNN has a fast
/// kernel. Unlike op::Activate's ReLU, oneDNN's turns NaN into zero. That hides no damaged weights,
/// which are refused when loaded.
std::optional<PreparedConvolution> with_onednn_epilogue(ConvProblem problem,
                                                        const FusedConvolution& fused) {
  const std::optional<op::Activate>& activate = fused.activation;
  if (!activate || fused.x_producer || !activate->norm || activate->residual_norm ||
      slope_needs_input(activate->function))
    return std::nullopt;
  problem.epilogue =
      Epilogue{static_cast<bool>(activate->residual), activate->function == Nonlinearity::relu};
  return prepare_onednn_convolution(problem);
}

/// Tells whether the epilogue reads what the prologue computes, as a shortcut around one layer
/// does. The prologue's blocks go only to the convolution, so they would not be there.
bool epilogue_reads_prologue(const FusedConvolution& fused) {
  const op::Convolution& conv = fused.convolutions.front();
  if (fused.activation) return fused.x_producer && fused.activation->residual == conv.x;
  return fused.gate && fused.dy_producer &&
         (fused.gate->dy == conv.y || fused.gate->other_dy == conv.y);
}

bool accepts_convolution(const Graph& graph, const ConvChooser& chooser,
                         const FusedConvolution& fused) {
  const op::Convolution& first = fused.convolutions.front();
  const ConvProblem problem = chooser.problem_of(graph, first);
  const Method method = method_for(problem);
  if (method == Method::onednn) return with_onednn_epilogue(problem, fused).has_value();
  // A kernel can run an operation on x or dx only if it visits them in runs of consecutive pixels.
  // One that gathers patches does not do so for x, and a linear layer flattens both.
  const bool flattened = problem.window != first.window;
  const bool streams_x = method == Method::winograd || method == Method::grouped ||
                         (method == Method::direct && first.window == Window{});
  if ((fused.x_producer && !streams_x) || (fused.gate && flattened) ||
      epilogue_reads_prologue(fused))
    return false;
  if (fused.convolutions.size() == 1) return true;
  return method_for(chooser.problem_of(graph, fused.convolutions.back())) == method &&
         (method != Method::winograd || suits_winograd_for_both_gradients(problem));
}

}  // namespace

bool accepts(const FusionPlan& plan, const ConvChooser& chooser, const Region& region) {
  const Graph& graph = plan.graph();
  const Op& core = graph.ops()[region.core.front()];
  if (std::holds_alternative<op::Convolution>(core))
    return accepts_convolution(graph, chooser, roles_in(plan.operations(region)));
  return is_pointwise(core) || graph[std::get<op::MaxPool>(core).x].shape.c <= most_row_channels;
}

Launch lower_region(const FusionPlan& plan, const ConvChooser& chooser, const Region& region) {
  const Graph& graph = plan.graph();
  const std::vector<Op> operations = plan.operations(region);
  const op::Operands operands = plan.memory_operands(region);
  const Op& core = graph.ops()[region.core.front()];
  if (is_pointwise(core)) return chain_launch(graph, operations, operands);
  if (const auto* pool = std::get_if<op::MaxPool>(&core))
    return pooling_launch(graph, std::get<op::Activate>(operations.front()), *pool, operands);

  const FusedConvolution fused = roles_in(operations);
  const op::Convolution conv = fused.convolutions.front();
  const ConvProblem problem = chooser.problem_of(graph, conv);
  if (method_for(problem) != Method::onednn)
    return convolution_launch(graph, chooser, fused, operands);
  const PreparedConvolution prepared = with_onednn_epilogue(problem, fused).value();
  return {operations, operands, prepared.scratch_bytes, prepared.implementation,
          [conv, activate = *fused.activation, bind = prepared.bind](const Addresses& at,
                                                                     std::byte* scratch) -> Kernel {
            return CallsOnednn{bind({at[conv.x], at[conv.w], at[activate.y], scratch,
                                     at[activate.norm], at[activate.residual]})};
          }};
}

}  // namespace residua::cpu
