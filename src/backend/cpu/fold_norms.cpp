#include "backend/cpu/convolution.h"
#include "backend/cpu/lowering.h"

namespace residua::cpu {
namespace {

// Unlike op::Activate's, oneDNN's ReLU turns NaN into zero. Weights are checked when they are
// loaded.
std::optional<Launch> folded(const Graph& graph, const op::Convolution& conv,
                             const op::Activate& activate) {
  const auto prepared =
      prepare_onednn_convolution({conv.direction, conv.window, conv.groups, graph[conv.x].shape,
                                  graph[conv.w].shape, graph[conv.y].shape, DType::f32,
                                  Epilogue{static_cast<bool>(activate.residual), activate.relu}});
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

void fold_norms(const Graph& graph, std::vector<Launch>& launches) {
  if (graph.precision() != Precision::fp32) return;
  std::vector<int> readers(graph.tensors().size());
  for (const Launch& launch : launches) {
    for (const TensorId id : launch.operands.reads) ++readers[id.index];
  }
  std::map<TensorId, Launch*> convolution_of;
  for (Launch& launch : launches) {
    const auto* conv = std::get_if<op::Convolution>(&launch.ops.front());
    if (conv != nullptr && conv->direction == op::ConvDirection::forward &&
        readers[conv->y.index] == 1 && !graph[conv->y].persistent()) {
      convolution_of[conv->y] = &launch;
    }
    const auto* activate = std::get_if<op::Activate>(&launch.ops.front());
    if (activate == nullptr || !activate->norm || activate->residual_norm || activate->mask ||
        !convolution_of.contains(activate->x)) {
      continue;
    }
    Launch& earlier = *convolution_of[activate->x];
    if (auto both = folded(graph, std::get<op::Convolution>(earlier.ops.front()), *activate)) {
      launch = std::move(*both);
      earlier.ops.clear();
    }
  }
  std::erase_if(launches, [](const Launch& launch) { return launch.ops.empty(); });
}

}  // namespace residua::cpu
