#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace residua::cuda {

/// A convolution and the operations around it that cuDNN could fuse, as positions in the graph.
struct FusionSite {
  /// A batch norm and ReLU that feed only this convolution, and the backward operations of both.
  struct Inner {
    std::size_t activate, weight_gradient, data_gradient, gate, norm_gradient;
  };

  std::size_t forward;
  /// This is the op::ChannelMoments of the batch norm that follows.
  std::optional<std::size_t> moments;
  std::optional<Inner> inner;
};

[[nodiscard]] std::vector<FusionSite> find_fusion_sites(const Graph& graph);

}  // namespace residua::cuda
