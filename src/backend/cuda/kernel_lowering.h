#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/backend.h"

namespace residua::cuda {

/// This holds a cudaStream_t, so that code outside nvidia/ needs none of CUDA's headers.
using Stream = void*;

/// A batch of `count` matrix products for cuBLAS: c = a b, or c += a b, summed in fp32. The
/// matrices are row-major, and `c` is fp32 with `rows` by `columns` elements.
struct MatrixProducts {
  struct Operand {
    const std::byte* values;
    /// These count the elements from one row to the next, and from one matrix to the next.
    Index pitch, stride = 0;
    bool transposed = false;
  };

  Index rows, columns, terms;
  DType type;
  Operand a, b;
  float* c;
  Index count = 1;
  bool accumulates = false;
};

/// Turns each operation other than a convolution or a collective into a launch of our own kernels,
/// or of cuBLAS's. The comments name the file under kernels/ that defines each group.
struct KernelLowering {
  const Graph& graph;
  Stream stream;
  /// A kernel that loops over pixels starts this many blocks for each that a multiprocessor can
  /// hold. It is the GPU's multiprocessors times a whole number of waves.
  Index grid_scale;
  /// This is called when a launch is bound, and may overwrite the products' result then.
  std::function<Kernel(const MatrixProducts&)> multiply = {};

  // input.cu
  Launch operator()(const op::NormalizePixels& op) const;
  // normalization.cu
  Launch operator()(const op::NormCoefficients& op) const;
  Launch operator()(const op::Activate& op) const;
  Launch operator()(const op::NormGradientCoefficients& op) const;
  Launch operator()(const op::NormDataGradient& op) const;
  // layer_norm.cu
  Launch operator()(const op::LayerNorm& op) const;
  Launch operator()(const op::LayerNormGradient& op) const;
  // combining.cu
  Launch operator()(const op::MultiplyAdd& op) const;
  Launch operator()(const op::Dropout& op) const;
  Launch operator()(const op::Concatenate& op) const;
  Launch operator()(const op::Slice& op) const;
  // reductions.cu
  Launch operator()(const op::ImageSum& op) const;
  Launch operator()(const op::ChannelSum& op) const;
  Launch operator()(const op::ChannelMoments& op) const;
  Launch operator()(const op::GateGradient& op) const;
  // pooling.cu
  Launch operator()(const op::MaxPool& op) const;
  Launch operator()(const op::MaxPoolGradient& op) const;
  Launch operator()(const op::AveragePool& op) const;
  Launch operator()(const op::AveragePoolGradient& op) const;
  Launch operator()(const op::Subsample& op) const;
  Launch operator()(const op::SubsampleGradient& op) const;
  // conversion.cu
  Launch operator()(const op::Convert& op) const;
  // learning.cu
  Launch operator()(const op::SoftmaxCrossEntropy& op) const;
  Launch operator()(const op::ElementLoss& op) const;
  Launch operator()(const op::Accumulate& op) const;
  // update.cu
  Launch operator()(const op::FindOverflow& op) const;
  Launch operator()(const op::SegmentProducts& op) const;
  Launch operator()(const op::PlanUpdate& op) const;
  Launch operator()(const op::ApplyUpdate& op) const;
  Launch operator()(const op::Blend& op) const;
  Launch operator()(const op::AdjustLossScale& op) const;
  // products.cu
  Launch operator()(const op::Gram& op) const;
  Launch operator()(const op::MatrixProduct& op) const;
};

}  // namespace residua::cuda
