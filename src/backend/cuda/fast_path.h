#pragma once

#include "backend/cuda/gpu_backend.h"

namespace residua::cuda {

/// A convolution and the operations around it that cuDNN could fuse, as positions in the graph.
struct FusionSite {
  /// A batch norm and ReLU that feed only this convolution, and the backward operations of both.
  struct Prologue {
    std::size_t activate, weight_gradient, data_gradient, gate, norm_gradient;
  };

  std::size_t forward;
  /// This is the op::ChannelMoments of the batch norm that follows.
  std::optional<std::size_t> moments;
  std::optional<Prologue> prologue;
};

[[nodiscard]] std::vector<FusionSite> find_fusion_sites(const Graph& graph);

/// Folds batch norms into cuDNN's convolutions wherever a trial shows the same results in less
/// time. On entry, `launches` has one launch for each operation of `graph`.
void take_fast_path(GpuBackend& gpu, const Graph& graph, std::vector<Launch>& launches);

}  // namespace residua::cuda
