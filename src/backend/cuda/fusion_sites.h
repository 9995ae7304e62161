#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

namespace residua::cuda {

/// Positions in a graph of the operations around one convolution that cuDNN could take over.
struct FusionSite {
  /// A batch norm and ReLU that feed this convolution and nothing else, with their way back.
  struct Inner {
    std::size_t activate, weight_gradient, data_gradient, gate, norm_gradient;
  };

  std::size_t forward;
  /// The statistics of the batch norm that follows.
  std::optional<std::size_t> moments;
  std::optional<Inner> inner;
};

[[nodiscard]] std::vector<FusionSite> find_fusion_sites(const Graph& graph);

}  // namespace residua::cuda
