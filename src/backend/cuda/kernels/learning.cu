// The loss, and the accumulation of gradients before the update.
#include <cmath>

#include "backend/cuda/kernels/octets.cuh"
#include "graph/loss_formulas.h"

namespace residua::cuda {
namespace {

using op::LossScaleField;

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Each block handles one sample. The largest logit is subtracted first, so that exp() cannot
/// overflow.
template <class T>
RESIDUA_KERNEL softmax_cross_entropy(Index classes, const T* logits, const float* targets,
                                     const float* sample_weights, const float* loss_scale,
                                     float* losses, T* dlogits) {
  const Index begin = blockIdx.x * classes + threadIdx.x;
  const Index end = (blockIdx.x + 1) * classes;
  float largest = -INFINITY;
  for (Index i = begin; i < end; i += block_threads) largest = fmaxf(largest, widen(logits[i]));
  largest = block_reduce(largest, Largest());

  float total = 0;
  float target_sum = 0;
  float target_logit = 0;
  for (Index i = begin; i < end; i += block_threads) {
    const float shifted = widen(logits[i]) - largest;
    total += expf(shifted);
    target_sum += targets[i];
    target_logit += targets[i] * shifted;
  }
  total = block_reduce(total, Sum());
  target_sum = block_reduce(target_sum, Sum());
  target_logit = block_reduce(target_logit, Sum());
  if (threadIdx.x == 0) losses[blockIdx.x] = target_sum * logf(total) - target_logit;

  const float weight =
      sample_weights[blockIdx.x] * (loss_scale == nullptr ? 1 : loss_scale[LossScaleField::scale]);
  for (Index i = begin; i < end; i += block_threads) {
    dlogits[i] =
        narrow<T>(weight * (expf(widen(logits[i]) - largest) * target_sum / total - targets[i]));
  }
}

/// Each block handles one sample.
template <class T>
RESIDUA_KERNEL element_loss(Index outputs, bool squares, const T* logits, const float* targets,
                            const float* target_weights, const float* sample_weights,
                            const float* loss_scale, float* losses, T* dlogits) {
  const float weight =
      sample_weights[blockIdx.x] * (loss_scale == nullptr ? 1 : loss_scale[LossScaleField::scale]);
  float total = 0;
  for (Index i = blockIdx.x * outputs + threadIdx.x; i < (blockIdx.x + 1) * outputs;
       i += block_threads) {
    float slope = 0;
    total += target_weights[i] *
             (squares ? formula::squared_error(widen(logits[i]), targets[i], &slope)
                      : formula::sigmoid_cross_entropy(widen(logits[i]), targets[i], &slope));
    dlogits[i] = narrow<T>(weight * target_weights[i] * slope);
  }
  total = block_reduce(total, Sum());
  if (threadIdx.x == 0) losses[blockIdx.x] = total;
}

RESIDUA_KERNEL accumulate(Index count, bool release, float* gradients, float* total) {
  for_each_item(count, [&](Index i) {
    const float sum = gradients[i] + total[i];
    total[i] = release ? 0 : sum;
    if (release) gradients[i] = sum;
  });
}

}  // namespace

Launch KernelLowering::operator()(const op::SoftmaxCrossEntropy& op) const {
  return own_launch([op, on = stream, logits = graph[op.logits]](const Addresses& at, std::byte*) {
    return with_element(logits.type, [&](auto element) {
      using T = decltype(element);
      return bound(on, softmax_cross_entropy<T>, {static_cast<unsigned>(logits.shape.n)},
                   logits.shape.c, at.as<T>(op.logits), at.as<float>(op.targets),
                   at.as<float>(op.sample_weights), at.as<float>(op.loss_scale),
                   at.as<float>(op.losses), at.as<T>(op.dlogits));
    });
  });
}

Launch KernelLowering::operator()(const op::ElementLoss& op) const {
  return own_launch([op, on = stream, logits = graph[op.logits]](const Addresses& at, std::byte*) {
    return with_element(logits.type, [&](auto element) {
      using T = decltype(element);
      return bound(on, element_loss<T>, {static_cast<unsigned>(logits.shape.n)}, logits.shape.c,
                   op.loss == Loss::squared_error, at.as<T>(op.logits), at.as<float>(op.targets),
                   at.as<float>(op.target_weights), at.as<float>(op.sample_weights),
                   at.as<float>(op.loss_scale), at.as<float>(op.losses), at.as<T>(op.dlogits));
    });
  });
}

Launch KernelLowering::operator()(const op::Accumulate& op) const {
  return own_launch(
      [op, on = stream, count = graph[op.total].shape.c](const Addresses& at, std::byte*) {
        return bound(on, accumulate, grid_for(count), count, op.release, at.as<float>(op.gradients),
                     at.as<float>(op.total));
      });
}

}  // namespace residua::cuda
