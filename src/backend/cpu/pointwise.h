// An op::Pointwise as a step that runs on one block of pixels. chain.cpp runs one or several such
// steps on each block in turn.
#pragma once

#include "backend/backend.h"
#include "backend/cpu/channel_sums.h"

namespace residua::cpu {

struct Block {
  Range pixels;
  /// This is the image of the first pixel. A block lies in one image if some step asks for that.
  Index image;
  /// Sums belong to the part, and buffers to the thread that runs it.
  Index part, thread;
};

/// Finds the start of a block in one operand, which is null for an absent one.
struct BlockOperand {
  std::byte* start = nullptr;
  /// An operand in memory moves with the pixels or the images, and one in a buffer with the thread.
  Index per_pixel = 0, per_image = 0, per_thread = 0;
  Index gap = 0;

  template <class T = std::byte>
  [[nodiscard]] T* in(const Block& block) const {
    return reinterpret_cast<T*>(start + block.pixels.begin * per_pixel + block.image * per_image +
                                block.thread * per_thread);
  }
};

struct PointwiseStep {
  std::function<void(const Block&)> run;
  /// If the operation has sums, this stores their two rows of totals.
  std::function<void(const double*)> store_sums = {};
};

/// What binding a step needs to know.
struct StepPlaces {
  const Graph& graph;
  const Addresses& at;
  /// Locates an operand that has a row for each pixel or for each image.
  std::function<BlockOperand(TensorId)> rows;
  ChannelSums sums;
};

[[nodiscard]] PointwiseStep bind_step(const Op& operation, const StepPlaces& places);
[[nodiscard]] bool has_sums(const Op& operation);
/// Tells whether the step needs each block to lie in one image.
[[nodiscard]] bool works_by_image(const Graph& graph, const Op& operation);
/// Returns the operands that some operation of the launch touches, but only ever through a kernel
/// that heeds gaps.
[[nodiscard]] std::vector<TensorId> operands_that_may_have_gaps(const std::vector<Op>& operations);

// These bind an operation's operands for its kernel, over the whole batch.
[[nodiscard]] ActivateArgs activate_args(const Graph& graph, const op::Activate& op,
                                         const Addresses& at);
[[nodiscard]] GateArgs gate_args(const Graph& graph, const op::GateGradient& op,
                                 const Addresses& at);
[[nodiscard]] NormGradientArgs norm_gradient_args(const Graph& graph,
                                                  const op::NormDataGradient& op,
                                                  const Addresses& at);

/// Returns the launch of pointwise operations over the same pixels. `operands` are those in memory;
/// any other tensor only ever exists a block at a time.
[[nodiscard]] Launch chain_launch(const Graph& graph, const std::vector<Op>& operations,
                                  op::Operands operands);

}  // namespace residua::cpu
