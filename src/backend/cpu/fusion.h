// Fusion on the CPU. Batch norm, addition and ReLU are bound by memory, so they are nearly free if
// they run on a block of pixels that a convolution or a pooling has in the cache anyway.
//
// Each pass takes the launches with one slot for each of the graph's operations, so a position
// means the same in both. A pass puts a fused launch in the slot of one of its operations, and
// empties the slots of the others. The passes run in the order below, and only on fp32 graphs.
#pragma once

#include "backend/cpu/conv_choice.h"

namespace residua::cpu {

/// Has our own convolutions absorb the operations around them. fuse_convolutions.cpp explains how.
void fuse_own_convolutions(const Graph& graph, const ConvChooser& chooser,
                           std::vector<Launch>& launches);

/// Has oneDNN's forward convolutions apply the op::Activate after them as an epilogue, wherever
/// nothing else reads their result, as in inference.
void fuse_onednn_epilogues(const Graph& graph, const ConvChooser& chooser,
                           std::vector<Launch>& launches);

/// Has max pooling absorb the op::Activate just before it, if nothing else reads that activation.
void fuse_pooling(const Graph& graph, std::vector<Launch>& launches);

/// One of our convolutions with the operations that it absorbs, all of which are optional.
struct FusedConvolution {
  /// This holds one convolution, or a weight gradient and then the same layer's data gradient.
  std::vector<op::Convolution> convolutions;

  // The prologue computes the inputs x and dy block by block, just before they are multiplied.
  std::optional<op::Activate> x_producer = {};
  std::optional<op::NormDataGradient> dy_producer = {};
  /// A computed input reaches memory only if a later launch reads it.
  bool stores_x = false, stores_dy = false;

  // The epilogue runs at most one of these on each block of the result, which is y or dx.
  std::optional<op::ChannelMoments> moments = {};
  std::optional<op::GateGradient> gate = {};
  std::optional<op::Activate> activation = {};
};

/// Builds the launch. Its operands leave out every tensor that never reaches memory, so the memory
/// plan has no place for those.
[[nodiscard]] Launch fused_launch(const Graph& graph, const ConvChooser& chooser,
                                  const FusedConvolution& fused);

}  // namespace residua::cpu
