#include <algorithm>
#include <atomic>

#include "backend/cpu/lowering.h"
#include "backend/loss_scale_arithmetic.h"

namespace residua::cpu {

using op::LossScaleField;

Launch Lowering::operator()(const op::SoftmaxCrossEntropy& op) const {
  return own_launch([op, logits = graph[op.logits]](const Addresses& at, std::byte*) {
    return shared_out(softmax_cross_entropy,
                      {logits.type, logits.shape.c, at[op.logits], at.as<float>(op.targets),
                       at.as<float>(op.sample_weights), at.as<float>(op.loss_scale),
                       at.as<float>(op.losses), at[op.dlogits]},
                      logits.shape.n);
  });
}

Launch Lowering::operator()(const op::Convert& op) const {
  return own_launch(
      [op, x = graph[op.x], to_type = graph[op.y].type](const Addresses& at, std::byte*) -> Kernel {
        return [=, from = at[op.x], to = at[op.y]] {
          parallel_for(x.shape.elements(),
                       [&](Range range) { convert(x.type, from, to_type, to, range); });
        };
      });
}

Launch Lowering::operator()(const op::Accumulate& op) const {
  return own_launch([op, count = shape(op.total).c](const Addresses& at, std::byte*) -> Kernel {
    return [=, gradients = at.as<float>(op.gradients), total = at.as<float>(op.total)] {
      parallel_for(count, [&](Range range) {
        float* sums = op.release ? gradients : total;
#pragma omp simd
        for (Index i = range.begin; i < range.end; ++i) sums[i] = gradients[i] + total[i];
        if (op.release) std::fill(total + range.begin, total + range.end, 0.0F);
      });
    };
  });
}

Launch Lowering::operator()(const op::FindOverflow& op) const {
  return own_launch([op, count = shape(op.gradients).c](const Addresses& at, std::byte*) -> Kernel {
    return [=, gradients = at.as<const float>(op.gradients), overflow = at.as<float>(op.overflow)] {
      std::atomic<bool> found = false;
      parallel_for(count, [&](Range range) {
        if (!all_finite(gradients, range)) found = true;
      });
      *overflow = found ? 1 : 0;
    };
  });
}

Launch Lowering::operator()(const op::SgdUpdate& op) const {
  return own_launch([op, count = shape(op.gradients).c](const Addresses& at, std::byte*) -> Kernel {
    SgdArgs args{.gradients = at.as<float>(op.gradients),
                 .parameters = at.as<float>(op.parameters),
                 .velocity = at.as<float>(op.velocity),
                 .gradient_factor = 1,
                 .learning_rate = 0,
                 .momentum = static_cast<float>(op.momentum),
                 .weight_decay = static_cast<float>(op.weight_decay)};
    return [=, rate = at.as<const float>(op.learning_rate),
            loss_scale = at.as<const float>(op.loss_scale),
            overflow = at.as<const float>(op.overflow)]() mutable {
      if (overflow != nullptr && *overflow != 0) return;
      args.learning_rate = *rate;
      if (loss_scale != nullptr) args.gradient_factor = 1 / loss_scale[LossScaleField::scale];
      // Whole vectors, so that no element's rounding depends on the number of threads.
      constexpr Index block = 16;
      parallel_for(divide_up(count, block), [&](Range blocks) {
        sgd_update(args, {blocks.begin * block, std::min(blocks.end * block, count)});
      });
    };
  });
}

Launch Lowering::operator()(const op::AdjustLossScale& op) const {
  return own_launch([op](const Addresses& at, std::byte*) -> Kernel {
    return [op, overflow = at.as<const float>(op.overflow), state = at.as<float>(op.loss_scale)] {
      adjust_loss_scale(*overflow != 0, op.growth_interval, state);
    };
  });
}

}  // namespace residua::cpu
