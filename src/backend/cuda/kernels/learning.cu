// The loss and the update.
#include <cmath>

#include "backend/cuda/adapters.h"
#include "backend/cuda/kernels/octets.cuh"
#include "backend/loss_scale_arithmetic.h"

namespace residua::cuda {
namespace {

using op::LossScaleField;

struct Largest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Every thread of the block must call it, and gets the result.
template <class Combine>
__device__ __forceinline__ float across_block(float value, const Combine& combine) {
  constexpr int warps = block_threads / warp_threads;
  __shared__ float of_warp[warps];  // NOLINT(*-c-arrays)
  value = across_warp(value, combine);
  __syncthreads();  // The last call's readers are done.
  if (threadIdx.x % warp_threads == 0) of_warp[threadIdx.x / warp_threads] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < warps; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

/// A block a sample.
template <class T>
RESIDUA_KERNEL softmax_cross_entropy(Index classes, const T* logits, const float* targets,
                                     const float* sample_weights, const float* loss_scale,
                                     float* losses, T* dlogits) {
  const Index begin = blockIdx.x * classes + threadIdx.x;
  const Index end = (blockIdx.x + 1) * classes;
  float largest = -INFINITY;
  for (Index i = begin; i < end; i += block_threads) largest = fmaxf(largest, widen(logits[i]));
  largest = across_block(largest, Largest());

  float total = 0;
  float mass = 0;
  float agreement = 0;
  for (Index i = begin; i < end; i += block_threads) {
    const float shifted = widen(logits[i]) - largest;
    total += expf(shifted);
    mass += targets[i];
    agreement += targets[i] * shifted;
  }
  total = across_block(total, Sum());
  mass = across_block(mass, Sum());
  agreement = across_block(agreement, Sum());
  if (threadIdx.x == 0) losses[blockIdx.x] = mass * logf(total) - agreement;

  const float weight =
      sample_weights[blockIdx.x] * (loss_scale == nullptr ? 1 : loss_scale[LossScaleField::scale]);
  for (Index i = begin; i < end; i += block_threads) {
    dlogits[i] = narrow<T>(weight * (expf(widen(logits[i]) - largest) * mass / total - targets[i]));
  }
}

RESIDUA_KERNEL accumulate(Index count, bool release, float* gradients, float* total) {
  for_each_item(count, [&](Index i) {
    const float sum = gradients[i] + total[i];
    total[i] = release ? 0 : sum;
    if (release) gradients[i] = sum;
  });
}

__global__ void clear_flag(float* flag) {
  if (threadIdx.x == 0) *flag = 0;
}

/// Threads may race to set the flag, but all write the same value.
RESIDUA_KERNEL
find_overflow(Index count, const float* gradients, float* overflow) {
  bool finite = true;
  for_each_item(count / octet, [&](Index i) {
    const Octet<float> values = reinterpret_cast<const Octet<float>*>(gradients)[i];
    for (int lane = 0; lane < octet; ++lane) finite = finite && isfinite(values[lane]);
  });
  for_each_item(count % octet,
                [&](Index i) { finite = finite && isfinite(gradients[count - 1 - i]); });
  if (!finite) *overflow = 1;
}

RESIDUA_KERNEL
sgd_update(Index count, const float* gradients, const float* learning_rate, const float* loss_scale,
           const float* overflow, float momentum, float weight_decay, float* parameters,
           float* velocity) {
  if (overflow != nullptr && *overflow != 0) return;
  const float rate = *learning_rate;
  const float unscale = loss_scale == nullptr ? 1 : 1 / loss_scale[LossScaleField::scale];
  const auto update = [&](float gradient, float& parameter, float& speed) {
    speed = momentum * speed + (gradient * unscale + weight_decay * parameter);
    parameter -= rate * speed;
  };
  for_each_item(count / octet, [&](Index i) {
    const Octet<float> gradient = reinterpret_cast<const Octet<float>*>(gradients)[i];
    Octet<float> parameter = reinterpret_cast<Octet<float>*>(parameters)[i];
    Octet<float> speed = reinterpret_cast<Octet<float>*>(velocity)[i];
    for (int lane = 0; lane < octet; ++lane)
      update(gradient[lane], parameter.at[lane], speed.at[lane]);
    reinterpret_cast<Octet<float>*>(parameters)[i] = parameter;
    reinterpret_cast<Octet<float>*>(velocity)[i] = speed;
  });
  for_each_item(count % octet, [&](Index from_end) {
    const Index i = count - 1 - from_end;
    update(gradients[i], parameters[i], velocity[i]);
  });
}

__global__ void adjust_scale(const float* overflow, Index growth_interval, float* state) {
  if (threadIdx.x == 0) adjust_loss_scale(*overflow != 0, growth_interval, state);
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

Launch KernelLowering::operator()(const op::Convert& op) const {
  return own_launch([op, on = stream, x = graph[op.x], y = graph[op.y]](const Addresses& at,
                                                                        std::byte*) {
    return x.type == DType::f32 ? narrow_kernel(on, y.type, x.shape.elements(), at[op.x], at[op.y])
                                : widen_kernel(on, x.type, x.shape.elements(), at[op.x], at[op.y]);
  });
}

Launch KernelLowering::operator()(const op::Accumulate& op) const {
  return own_launch(
      [op, on = stream, count = graph[op.total].shape.c](const Addresses& at, std::byte*) {
        return bound(on, accumulate, grid_for(count), count, op.release, at.as<float>(op.gradients),
                     at.as<float>(op.total));
      });
}

Launch KernelLowering::operator()(const op::FindOverflow& op) const {
  return own_launch(
      [op, on = stream, count = graph[op.gradients].shape.c](const Addresses& at, std::byte*) {
        return in_sequence({bound(on, clear_flag, {1}, at.as<float>(op.overflow)),
                            bound(on, find_overflow, grid_for(count / octet), count,
                                  at.as<float>(op.gradients), at.as<float>(op.overflow))});
      });
}

Launch KernelLowering::operator()(const op::SgdUpdate& op) const {
  return own_launch(
      [op, on = stream, count = graph[op.gradients].shape.c](const Addresses& at, std::byte*) {
        return bound(on, sgd_update, grid_for(count / octet), count, at.as<float>(op.gradients),
                     at.as<float>(op.learning_rate), at.as<float>(op.loss_scale),
                     at.as<float>(op.overflow), static_cast<float>(op.momentum),
                     static_cast<float>(op.weight_decay), at.as<float>(op.parameters),
                     at.as<float>(op.velocity));
      });
}

Launch KernelLowering::operator()(const op::AdjustLossScale& op) const {
  return own_launch([op, on = stream](const Addresses& at, std::byte*) {
    return bound(on, adjust_scale, {1}, at.as<float>(op.overflow), op.growth_interval,
                 at.as<float>(op.loss_scale));
  });
}

}  // namespace residua::cuda
