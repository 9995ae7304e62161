#pragma once

#include <array>

#include "backend/opencl/onednn_gpu.h"
#include "backend/opencl/programs.h"

namespace residua::opencl {

/// The layout must match that of the struct of this name in kernels/common.cl.
struct SlidingWindow {
  SlidingWindow(const Window& window, Shape input);

  struct WindowAxis {
    cl_int size, outputs, taps, stride, padding;
  } down, across;
};

/// Converts a double to the Wide of kernels/wide.cl.
[[nodiscard]] cl_float2 wide(double value);

/// Hands out the parts of a launch's scratch.
struct Scratch {
  Index bytes = 0;

  /// Reserves `count` elements, and returns their offset in bytes.
  [[nodiscard]] Index take(Index count, DType type = DType::f32) {
    return std::exchange(bytes, round_up(bytes + count * size_of(type), 256));
  }
};

/// Turns operations into launches. Each launch keeps a copy of this struct.
struct Lowering {
  const Graph& graph;
  const Queue& queue;
  const Memory& memory;
  Programs& programs;
  /// This is null if oneDNN cannot use the device. CLBlast then does all products.
  const OnednnGpu* onednn;
  std::shared_ptr<Workspace> workspace;

  [[nodiscard]] Shape shape(TensorId id) const { return graph[id].shape; }
  [[nodiscard]] KernelFile kernels(std::string_view file, DType stored = DType::f32) const {
    return {queue, memory, programs, file, stored};
  }
  /// Returns the file's kernels for the element type of the tensor `like`.
  [[nodiscard]] KernelFile kernels(std::string_view file, TensorId like) const {
    return kernels(file, graph[like].type);
  }

  /// Returns how many images to process at a time, so that their patches fit a fixed budget and the
  /// chunks are about equal. The result is at least 1.
  [[nodiscard]] Index images_per_chunk(Index images, Index floats_per_image) const;

  /// Prepares the problem with oneDNN. The result is empty if oneDNN has no kernel for it, or only
  /// its slow reference kernel.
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
  Launch operator()(const op::ImageSum& op) const;
  Launch operator()(const op::ChannelSum& op) const;
  Launch operator()(const op::ChannelMoments& op) const;
  Launch operator()(const op::NormCoefficients& op) const;
  Launch operator()(const op::Activate& op) const;
  Launch operator()(const op::GateGradient& op) const;
  Launch operator()(const op::NormGradientCoefficients& op) const;
  Launch operator()(const op::NormDataGradient& op) const;
  Launch operator()(const op::LayerNorm& op) const;
  Launch operator()(const op::LayerNormGradient& op) const;
  // lower_combining.cpp
  Launch operator()(const op::MultiplyAdd& op) const;
  Launch operator()(const op::Dropout& op) const;
  Launch operator()(const op::Concatenate& op) const;
  Launch operator()(const op::Slice& op) const;
  // lower_pooling.cpp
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

}  // namespace residua::opencl
