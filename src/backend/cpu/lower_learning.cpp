#include <algorithm>

#include "backend/cpu/lowering.h"

namespace residua::cpu {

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

}  // namespace residua::cpu
