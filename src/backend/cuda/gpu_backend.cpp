#include "backend/cuda/gpu_backend.h"

#include "backend/cuda/conv_launch.h"
#include "backend/cuda/fast_path.h"
#include "backend/cuda/plan_choice.h"
#include "base/error.h"
#include "base/overloaded.h"

namespace residua::cuda {
namespace {

std::vector<Launch> lower_base_path(const Graph& graph, Stream stream,
                                    const std::function<ConvPlan(const ConvSpec&)>& plan_of) {
  const auto convolution = [&](const op::Convolution& conv) {
    const ConvSpec spec = ConvSpec::of(graph, conv);
    return conv_launch(stream, spec, plan_of(spec), {conv.x, conv.w, conv.y});
  };
  return lower_each(graph, [&](const Op& operation) {
    if (is_collective(operation)) return Launch{};
    return visit_local(Overloaded{KernelLowering{graph, stream}, convolution}, operation);
  });
}

}  // namespace

std::vector<Launch> GpuBackend::lower(const Graph& graph) {
  std::vector<Launch> launches = lower_base_path(graph, stream(), [this](const ConvSpec& spec) {
    const std::optional<ConvPlan>& plan = plan_for(spec);
    if (!plan) {
      fail(
          "cuDNN has no working plan for {}. Try another --precision or a newer cuDNN; "
          "CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr shows its reasons.",
          spec.key());
    }
    return *plan;
  });
  for (Launch& launch : launches) {
    const Op operation = launch.ops.front();
    if (is_collective(operation))
      launch = carrying_out(operation, lower_collective(graph, operation));
  }
  if (graph.precision() == Precision::fp16 && !deterministic_)
    take_fast_path(*this, graph, launches);
  return launches;
}

Launch GpuBackend::lower_collective(const Graph& graph, const Op& operation) {
  if (!nccl_) nccl_ = open_nccl();
  if (const auto* start = std::get_if<op::StartAllReduce>(&operation))
    return nccl_->lower(graph, *start);
  return nccl_->lower(graph, std::get<op::AwaitAllReduces>(operation));
}

std::vector<Launch> GpuBackend::lower_for_sizing(const Graph& graph) {
  return lower_base_path(graph, stream(), [](const ConvSpec& spec) {
    return ConvPlan{"", spec.workspace_limit(), {}};
  });
}

const std::optional<ConvPlan>& GpuBackend::plan_for(const ConvSpec& spec) {
  const std::string key = spec.key();
  if (!plans_.contains(key)) plans_.emplace(key, choose_plan(*this, spec));
  return plans_.at(key);
}

}  // namespace residua::cuda
