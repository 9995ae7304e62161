#pragma once

#include "backend/reference/definitions.h"

namespace residua::reference {

using Definitions = std::vector<Definition>;

/// Visits an operation and returns its definitions. Each family of operations has its own file.
struct Definer {
  const Graph& graph;
  const Locator& locate;

  [[nodiscard]] View view(TensorId id) const {
    return id ? View{locate(id), graph[id].shape, graph[id].type} : View{};
  }
  [[nodiscard]] Shape shape(TensorId id) const { return graph[id].shape; }

  // convolution.cpp
  Definitions operator()(const op::Convolution& op) const;
  // normalization.cpp
  Definitions operator()(const op::NormalizePixels& op) const;
  Definitions operator()(const op::ChannelMoments& op) const;
  Definitions operator()(const op::NormCoefficients& op) const;
  Definitions operator()(const op::Activate& op) const;
  Definitions operator()(const op::GateGradient& op) const;
  Definitions operator()(const op::NormGradientCoefficients& op) const;
  Definitions operator()(const op::NormDataGradient& op) const;
  Definitions operator()(const op::LayerNorm& op) const;
  Definitions operator()(const op::LayerNormGradient& op) const;
  // combining.cpp
  Definitions operator()(const op::MultiplyAdd& op) const;
  Definitions operator()(const op::ImageSum& op) const;
  Definitions operator()(const op::ChannelSum& op) const;
  Definitions operator()(const op::Dropout& op) const;
  Definitions operator()(const op::Concatenate& op) const;
  Definitions operator()(const op::Slice& op) const;
  // pooling.cpp
  Definitions operator()(const op::MaxPool& op) const;
  Definitions operator()(const op::MaxPoolGradient& op) const;
  Definitions operator()(const op::AveragePool& op) const;
  Definitions operator()(const op::AveragePoolGradient& op) const;
  Definitions operator()(const op::Subsample& op) const;
  Definitions operator()(const op::SubsampleGradient& op) const;
  // learning.cpp
  Definitions operator()(const op::SoftmaxCrossEntropy& op) const;
  Definitions operator()(const op::ElementLoss& op) const;
  Definitions operator()(const op::Convert& op) const;
  Definitions operator()(const op::Accumulate& op) const;
  // update.cpp
  Definitions operator()(const op::FindOverflow& op) const;
  Definitions operator()(const op::SegmentProducts& op) const;
  Definitions operator()(const op::PlanUpdate& op) const;
  Definitions operator()(const op::ApplyUpdate& op) const;
  Definitions operator()(const op::Blend& op) const;
  Definitions operator()(const op::AdjustLossScale& op) const;
  Definitions operator()(const op::Gram& op) const;
  Definitions operator()(const op::MatrixProduct& op) const;
};

inline double scale_of(View loss_scale) {
  return loss_scale ? loss_scale[op::LossScaleField::scale] : 1;
}

template <class Term>
double sum_over(Index count, const Term& term) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += term(i);
  return sum;
}

/// Sums `term(r, s)` over the taps of a window.
template <class Term>
double sum_over(const Window& window, const Term& term) {
  return sum_over(window.vertical.kernel, [&](Index r) {
    return sum_over(window.horizontal.kernel, [&](Index s) { return term(r, s); });
  });
}

}  // namespace residua::reference
