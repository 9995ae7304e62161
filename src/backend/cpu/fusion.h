// The fusion regions (graph/fusion/matcher.h) for which the CPU has kernels:
//
//   - Our own convolutions run their neighbours on each block of pixels (rows.h).
//   - oneDNN's forward convolutions apply an op::Activate as an epilogue.
//   - Max pooling computes the op::Activate before it a few lines at a time.
//   - Any chain of pointwise operations runs block by block (chain.cpp).
#pragma once

#include "backend/cpu/conv_choice.h"
#include "graph/fusion/region.h"

namespace residua::cpu {

[[nodiscard]] bool accepts(const FusionPlan& plan, const ConvChooser& chooser,
                           const Region& region);

/// Returns the launch of a region that accepts() took, once the plan is complete.
[[nodiscard]] Launch lower_region(const FusionPlan& plan, const ConvChooser& chooser,
                                  const Region& region);

/// One of our convolutions with the operations that it absorbs, all of which are optional.
struct FusedConvolution {
  /// This holds one convolution, or a weight gradient and then the same layer's data gradient.
  std::vector<op::Convolution> convolutions;

  // The prologue computes the inputs x and dy block by block, just before they are multiplied.
  std::optional<op::Activate> x_producer = {};
  std::optional<op::NormDataGradient> dy_producer = {};

  // The epilogue runs at most one of these on each block of the result, which is y or dx.
  std::optional<op::ChannelMoments> moments = {};
  std::optional<op::GateGradient> gate = {};
  std::optional<op::Activate> activation = {};
};

// `operands` are those in memory, as FusionPlan::memory_operands() gives them.
[[nodiscard]] Launch convolution_launch(const Graph& graph, const ConvChooser& chooser,
                                        const FusedConvolution& fused, op::Operands operands);
[[nodiscard]] Launch pooling_launch(const Graph& graph, const op::Activate& activate,
                                    const op::MaxPool& pool, const op::Operands& operands);

}  // namespace residua::cpu
