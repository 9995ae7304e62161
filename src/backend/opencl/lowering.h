#pragma once

#include <array>

#include "backend/opencl/kernel_file.h"
#include "backend/opencl/onednn_gpu.h"

namespace residua::opencl {

/// As in kernels/common.cl.
struct Sweep {
  Sweep(const Window& window, Shape input);

  struct Slide {
    cl_int size, places, taps, stride, padding;
  } down, across;
};

/// As in kernels/wide.cl.
[[nodiscard]] cl_float2 wide(double value);

/// Hands out the parts of a launch's scratch.
struct Scratch {
  Index bytes = 0;

  /// The part's offset.
  [[nodiscard]] Index take(Index count, DType type = DType::f32) {
    return std::exchange(bytes, round_up(bytes + count * size_of(type), 256));
  }
};

/// Turns operations into launches, spread over one file per family. A launch keeps a copy of it.
struct Lowering {
  const Graph& graph;
  const Queue& queue;
  const Memory& memory;
  Programs& programs;
  /// Null where CLBlast does its work.
  const OnednnGpu* onednn;
  std::shared_ptr<Workspace> workspace;

  [[nodiscard]] Shape shape(TensorId id) const { return graph[id].shape; }
  [[nodiscard]] KernelFile kernels(std::string_view file, DType stored = DType::f32) const {
    return {queue, memory, programs, file, stored};
  }
  /// For the type of the tensor `like`.
  [[nodiscard]] KernelFile kernels(std::string_view file, TensorId like) const {
    return kernels(file, graph[like].type);
  }

  /// For the most images whose patches may be held at once, but at least one.
  [[nodiscard]] Index images_at_once(Index images, Index floats_an_image) const;

  /// Empty unless oneDNN has a kernel for it that is worth having.
  template <class Problem>
  [[nodiscard]] auto with_onednn(const Problem& problem) const {
    decltype(prepare_onednn({}, problem)) work;
    if (onednn != nullptr) work = prepare_onednn(onednn->device(), problem);
    if (work && work->implementation.starts_with("ocl:ref")) work.reset();
    if (work) workspace->reserve(work->workspace_bytes);
    return work;
  }

  // lower_convolution.cpp
  Launch operator()(const op::Convolution& op) const;
  // lower_normalization.cpp
  Launch operator()(const op::NormalizePixels& op) const;
  Launch operator()(const op::AddBias& op) const;
  Launch operator()(const op::BiasGradient& op) const;
  Launch operator()(const op::ChannelMoments& op) const;
  Launch operator()(const op::NormCoefficients& op) const;
  Launch operator()(const op::Activate& op) const;
  Launch operator()(const op::GateGradient& op) const;
  Launch operator()(const op::NormGradientCoefficients& op) const;
  Launch operator()(const op::NormDataGradient& op) const;
  // lower_pooling.cpp
  Launch operator()(const op::MaxPool& op) const;
  Launch operator()(const op::MaxPoolGradient& op) const;
  Launch operator()(const op::GlobalAveragePool& op) const;
  Launch operator()(const op::GlobalAveragePoolGradient& op) const;
  Launch operator()(const op::Subsample& op) const;
  Launch operator()(const op::SubsampleGradient& op) const;
  // lower_learning.cpp
  Launch operator()(const op::SoftmaxCrossEntropy& op) const;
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

}  // namespace residua::opencl
