// Lowers the loss, and the passes over the flat buffers that accumulate gradients and update
// weights.
#include <algorithm>
#include <atomic>

#include "backend/cpu/lowering.h"
#include "backend/update_arithmetic.h"
#include "graph/elements.h"
#include "graph/loss_formulas.h"

namespace residua::cpu {
namespace {

/// Returns a part's share of `count` elements. Shares are whole vectors, so that no element's
/// rounding depends on the number of threads.
Range aligned_share(Index count, Index part, Index parts) {
  constexpr Index block = op::SegmentRow::alignment;
  const Range blocks = share_of(divide_up(count, block), part, parts);
  return {std::min(blocks.begin * block, count), std::min(blocks.end * block, count)};
}

/// Calls `work(segment, elements)` for the part of each segment that lies within `range`.
template <class Work>
void for_each_piece(const Segments& segments, Range range, const Work& work) {
  for (Index s = segments.holding(range.begin); range.begin < range.end; ++s) {
    const Range piece{range.begin, std::min(range.end, segments.end(s))};
    work(s, piece);
    range.begin = piece.end;
  }
}

}  // namespace

Launch Lowering::operator()(const op::SoftmaxCrossEntropy& op) const {
  return own_launch([op, logits = graph[op.logits]](const Addresses& at, std::byte*) {
    return in_parallel(softmax_cross_entropy,
                       {logits.type, logits.shape.c, at[op.logits], at.as<float>(op.targets),
                        at.as<float>(op.sample_weights), at.as<float>(op.loss_scale),
                        at.as<float>(op.losses), at[op.dlogits]},
                       logits.shape.n);
  });
}

// An image has few such outputs, so plain loops are fast enough.
Launch Lowering::operator()(const op::ElementLoss& op) const {
  return own_launch([op, logits = graph[op.logits]](const Addresses& at, std::byte*) -> Kernel {
    const auto formula =
        op.loss == Loss::squared_error ? formula::squared_error : formula::sigmoid_cross_entropy;
    return [formula, shape = logits.shape, type = logits.type, outputs = at[op.logits],
            targets = at.as<float>(op.targets), target_weights = at.as<float>(op.target_weights),
            sample_weights = at.as<float>(op.sample_weights),
            loss_scale = at.as<float>(op.loss_scale), losses = at.as<float>(op.losses),
            dlogits = at[op.dlogits]] {
      const float scale = loss_scale == nullptr ? 1 : loss_scale[op::LossScaleField::scale];
      parallel_parts(shape.n, [&](Index n) {
        double total = 0;
        for (Index i = n * shape.c; i < (n + 1) * shape.c; ++i) {
          float slope = 0;
          total += target_weights[i] *
                   formula(static_cast<float>(load_element(type, outputs, i)), targets[i], &slope);
          store_element(type, dlogits, i, scale * sample_weights[n] * target_weights[i] * slope);
        }
        losses[n] = static_cast<float>(total);
      });
    };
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

// The number of parts is fixed, so that ranks with different numbers of threads get the same sums.
Launch Lowering::operator()(const op::SegmentProducts& op) const {
  constexpr Index parts = 128;
  const Index columns = shape(op.sums).c;
  const auto bind = [op, columns, count = shape(op.a).c](const Addresses& at,
                                                         std::byte* scratch) -> Kernel {
    return [=, a = at.as<const float>(op.a), b = at.as<const float>(op.b),
            segments = Segments{at.as<double>(op.segments), columns}, sums = at.as<double>(op.sums),
            partial = reinterpret_cast<double*>(scratch)] {
      parallel_parts(parts, [&](Index part) {
        double* own = partial + part * columns;
        std::fill_n(own, columns, 0);
        for_each_piece(segments, aligned_share(count, part, parts),
                       [&](Index s, Range piece) { own[s] = dot_product(a, b, piece); });
      });
      std::fill_n(sums, columns, 0);
      for (Index part = 0; part < parts; ++part) {
        for (Index s = 0; s < columns; ++s) sums[s] += partial[part * columns + s];
      }
    };
  };
  return own_launch(bind, parts * columns * size_of(DType::f64));
}

Launch Lowering::operator()(const op::PlanUpdate& op) const {
  return own_launch([op, columns = shape(op.plan).c](const Addresses& at, std::byte*) -> Kernel {
    return [plan = PlanArithmetic(op, at, columns)] {
      plan(0, 1);
      plan.count_update();
    };
  });
}

Launch Lowering::operator()(const op::ApplyUpdate& op) const {
  return own_launch([op, count = shape(op.parameters).c, columns = shape(op.plan).c](
                        const Addresses& at, std::byte*) -> Kernel {
    return [count, update = ApplyArithmetic(op, at, columns)] {
      if (overflowed(update.overflow)) return;
      const Index parts = thread_count();
      parallel_parts(parts, [&](Index part) {
        for_each_piece(update.segments, aligned_share(count, part, parts),
                       [&](Index s, Range piece) { apply_update(update, s, piece); });
      });
    };
  });
}

Launch Lowering::operator()(const op::Blend& op) const {
  return own_launch([op, count = shape(op.x).c](const Addresses& at, std::byte*) -> Kernel {
    return [count, x = at.as<const float>(op.x), share = at.as<const float>(op.share),
            overflow = at.as<const float>(op.overflow), average = at.as<float>(op.average)] {
      if (overflowed(overflow)) return;
      const Index parts = thread_count();
      parallel_parts(
          parts, [&](Index part) { blend(x, *share, average, aligned_share(count, part, parts)); });
    };
  });
}

Launch Lowering::operator()(const op::AdjustLossScale& op) const {
  return own_launch([op](const Addresses& at, std::byte*) -> Kernel {
    return [rule = formula_for(op), overflow = at.as<const float>(op.overflow),
            state = at.as<formula::LossScale>(op.loss_scale)] {
      *state = formula::adjusted(*state, rule, overflowed(overflow));
    };
  });
}

}  // namespace residua::cpu
