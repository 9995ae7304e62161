#pragma once

#include "backend/cpu/conv_choice.h"
#include "backend/cpu/pointwise.h"
#include "base/parallel.h"

namespace residua::cpu {

/// Turns one operation into a launch of its own: it picks the kernel and divides the
/// work between the threads.
struct Lowering {
  const Graph& graph;
  const ConvChooser& chooser;

  [[nodiscard]] Shape shape(TensorId id) const { return graph[id].shape; }
  [[nodiscard]] DType activations() const { return activation_type(graph.precision()); }

  template <op::Pointwise Operation>
  Launch operator()(const Operation& op) const {
    return chain_launch(graph, {op}, operands_of(op));
  }
  // lower_convolution.cpp
  Launch operator()(const op::Convolution& op) const;
  // lower_normalization.cpp
  Launch operator()(const op::NormalizePixels& op) const;
  Launch operator()(const op::NormCoefficients& op) const;
  Launch operator()(const op::NormGradientCoefficients& op) const;
  // lower_pooling.cpp
  Launch operator()(const op::ImageSum& op) const;
  Launch operator()(const op::MaxPool& op) const;
  Launch operator()(const op::MaxPoolGradient& op) const;
  Launch operator()(const op::AveragePool& op) const;
  Launch operator()(const op::AveragePoolGradient& op) const;
  Launch operator()(const op::Subsample& op) const;
  Launch operator()(const op::SubsampleGradient& op) const;
  // lower_learning.cpp
  Launch operator()(const op::SoftmaxCrossEntropy& op) const;
  Launch operator()(const op::ElementLoss& op) const;
  Launch operator()(const op::Convert& op) const;
  Launch operator()(const op::Accumulate& op) const;
  Launch operator()(const op::FindOverflow& op) const;
  Launch operator()(const op::SegmentProducts& op) const;
  Launch operator()(const op::PlanUpdate& op) const;
  Launch operator()(const op::ApplyUpdate& op) const;
  Launch operator()(const op::Blend& op) const;
  Launch operator()(const op::AdjustLossScale& op) const;
  // lower_products.cpp
  Launch operator()(const op::Gram& op) const;
  Launch operator()(const op::MatrixProduct& op) const;
};

/// Returns a Kernel that gives each thread its share of [0, count).
template <class Args>
Kernel in_parallel(void (*kernel)(const Args&, Range), const Args& args, Index count) {
  return [=] { parallel_for(count, [&](Range range) { kernel(args, range); }); };
}

}  // namespace residua::cpu
