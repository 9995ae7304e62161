#include "backend/cpu/fused_launch.h"
#include "backend/onednn.h"
#include "graph/uses.h"

namespace residua::cpu {
namespace {

// Unlike op::Activate's, oneDNN's ReLU turns NaN into zero. Weights are checked when they are
// loaded.
std::optional<Launch> folded(ConvProblem problem, const op::Convolution& conv,
                             const op::Activate& activate) {
  problem.epilogue = Epilogue{static_cast<bool>(activate.residual), activate.relu};
  const auto prepared = prepare_onednn_convolution(problem);
  if (!prepared) return std::nullopt;
  Launch launch{{conv, activate},
                {{conv.x, conv.w, activate.norm}, {activate.y}},
                prepared->scratch_bytes,
                prepared->implementation,
                [=, bind = prepared->bind](const Addresses& at, std::byte* scratch) {
                  return bind({at[conv.x], at[conv.w], at[activate.y], scratch, at[activate.norm],
                               at[activate.residual]});
                }};
  if (activate.residual) launch.operands.reads.push_back(activate.residual);
  return launch;
}

}  // namespace

void fold_norms(const Graph& graph, const ConvChooser& chooser, std::vector<Launch>& launches) {
  if (graph.precision() != Precision::fp32) return;
  const Uses uses(graph);
  for (std::size_t i = 0; i < launches.size(); ++i) {
    if (!uses.is_convolution(i, op::ConvDirection::forward)) continue;
    const op::Convolution& conv = *uses.get<op::Convolution>(i);
    const Uses::Positions& readers = uses.readers(conv.y);
    const auto* activate = readers.size() == 1 ? uses.get<op::Activate>(readers[0]) : nullptr;
    if (activate == nullptr || activate->x != conv.y || !activate->norm ||
        activate->residual_norm || activate->mask || graph[conv.y].persistent())
      continue;
    // One of ours may have taken the activation for its input.
    if (launches[readers[0]].ops.size() != 1) continue;
    const ConvProblem problem = chooser.problem_of(graph, conv);
    if (chooser.method_for(problem) != Method::onednn) continue;
    if (auto both = folded(problem, conv, *activate)) {
      launches[readers[0]] = std::move(*both);
      launches[i].ops.clear();
    }
  }
}

}  // namespace residua::cpu
