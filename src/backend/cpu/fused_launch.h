#pragma once

#include "backend/cpu/conv_choice.h"

namespace residua::cpu {

/// One of our convolutions with the operations around it that it takes over.
struct FusedWork {
  /// One, or a weight gradient and its data gradient.
  std::vector<op::Convolution> convolutions;
  std::optional<op::Activate> makes_x = {};
  std::optional<op::NormDataGradient> makes_dy = {};
  /// Whether others read what those two make.
  bool stores_x = false, stores_dy = false;
  // At most one of these reads the result.
  std::optional<op::ChannelMoments> moments = {};
  std::optional<op::GateGradient> gate = {};
  std::optional<op::Activate> activation = {};
};

[[nodiscard]] ActivateArgs activation_args(const op::Activate& op, Index channels,
                                           const Addresses& at);

[[nodiscard]] Launch fused_launch(const Graph& graph, const ConvChooser& chooser,
                                  const FusedWork& work);

/// Given a launch for each operation, has our convolutions take over their neighbours. An
/// activation that a weight gradient can make again is not kept for it. A launch that was taken
/// over is left without operations.
void fuse_around_own_convolutions(const Graph& graph, const ConvChooser& chooser,
                                  std::vector<Launch>& launches);

/// Likewise has oneDNN's convolutions apply the batch norm, addition and ReLU after them wherever
/// nothing else needs their result, as in inference.
void fold_norms(const Graph& graph, const ConvChooser& chooser, std::vector<Launch>& launches);

/// And has max pooling take over an activation that is left, and that nothing else reads.
void fuse_pooling(const Graph& graph, std::vector<Launch>& launches);

}  // namespace residua::cpu
