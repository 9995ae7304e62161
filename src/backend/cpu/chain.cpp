// Runs pointwise operations over the same pixels. Each part takes a run of the pixels in blocks
// that fit the L2 cache, and runs every operation on a block before it goes on to the next. A
// tensor that only passes between the operations lives in a buffer of one block for each thread.
#include <ranges>

#include "backend/cpu/pointwise.h"
#include "base/machine.h"
#include "base/parallel.h"

namespace residua::cpu {
namespace {

Index pixel_bytes(const Tensor& tensor) { return tensor.shape.c * size_of(tensor.type); }

/// Lets the chain's last stored activation overwrite an input that nothing reads after it. Each
/// block of the input is then dead by the time that block is written.
void overwrite_an_input(const Graph& graph, const std::vector<Op>& operations,
                        op::Operands& operands) {
  std::vector<TensorId> still_needed;
  for (const Op& operation : std::views::reverse(operations)) {
    const op::Operands own = operands_of(operation);
    const TensorId output = own.writes.front();
    const auto stored = std::ranges::find(operands.writes, output);
    const Shape pixels = graph[main_operand(operation)].shape.with_channels(1);
    if (stored == operands.writes.end() || graph[output].shape.with_channels(1) != pixels ||
        graph[output].type != activation_type(graph.precision()) ||
        std::holds_alternative<op::ChannelSum>(operation)) {
      still_needed.insert(still_needed.end(), own.reads.begin(), own.reads.end());
      continue;
    }
    // Only a launch's first output can take an input's place.
    std::iter_swap(operands.writes.begin(), stored);
    operands.overwritable.clear();
    for (const Op& earlier : operations) {
      for (const TensorId id : operands_of(earlier).overwritable) {
        if (graph[id].shape == graph[output].shape && std::ranges::count(operands.reads, id) > 0 &&
            std::ranges::count(still_needed, id) == 0 &&
            std::ranges::count(own.reads, id) == std::ranges::count(own.overwritable, id))
          operands.overwritable.push_back(id);
      }
    }
    return;
  }
}

class Chain {
 public:
  Chain(const Graph& graph, const std::vector<Op>& operations, const op::Operands& in_memory)
      : graph_(graph),
        operations_(operations),
        shape_(graph[main_operand(operations.front())].shape),
        parts_(parts_for(shape_.rows(), divide_up(least_elements_in_part, shape_.c))) {
    Index widest = 1;
    for (const Op& operation : operations) {
      widest = std::max(widest, pixel_bytes(graph[main_operand(operation)]));
      by_image_ = by_image_ || works_by_image(graph, operation);
    }
    // With fewer pixels in a block, moving its sums into fp64 would cost as much as taking them.
    constexpr Index least_pixels = 16;
    block_ = divide_up(shape_.rows(), parts_);
    if (operations.size() > 1)
      block_ =
          std::min(block_, round_up(std::max(l2_cache_bytes() / 32 / widest, least_pixels), 4));
    for (const Op& operation : operations) {
      const Index channels = graph[main_operand(operation)].shape.c;
      sums_at_.push_back(
          take(has_sums(operation) ? ChannelSums::scratch_bytes(channels, parts_) : 0));
      for (const TensorId id : operands_of(operation).writes) {
        if (std::ranges::count(in_memory.writes, id) == 0)
          buffers_at_[id] = take(thread_count() * buffer_bytes(id));
      }
    }
  }

  [[nodiscard]] Index scratch_bytes() const { return scratch_bytes_; }

  [[nodiscard]] Kernel bind(const Addresses& at, std::byte* scratch) const {
    const auto rows = [&](TensorId id) -> BlockOperand {
      if (!id) return {};
      if (buffers_at_.contains(id))
        return {.start = scratch + buffers_at_.at(id), .per_thread = buffer_bytes(id)};
      const Tensor& tensor = graph_[id];
      if (tensor.shape.rows() != shape_.rows())
        return {.start = at[id], .per_image = pixel_bytes(tensor)};
      return {.start = at[id],
              .per_pixel = pixel_bytes(tensor) + at.gap(id) * size_of(tensor.type),
              .gap = at.gap(id)};
    };
    std::vector<BoundStep> steps;
    for (const Op& operation : operations_) {
      const ChannelSums sums{graph_[main_operand(operation)].shape.c,
                             scratch + sums_at_[steps.size()]};
      steps.push_back({bind_step(operation, {graph_, at, rows, sums}), sums});
    }
    return [chain = *this, steps] { chain.run(steps); };
  }

 private:
  static constexpr Index least_elements_in_part = 1 << 18;

  struct BoundStep {
    PointwiseStep step;
    ChannelSums sums;
  };

  Index take(Index bytes) { return std::exchange(scratch_bytes_, scratch_bytes_ + bytes); }

  [[nodiscard]] Index buffer_bytes(TensorId id) const {
    return round_up(block_ * pixel_bytes(graph_[id]), 256);
  }

  void run(const std::vector<BoundStep>& steps) const {
    parallel_parts(parts_, [&](Index part) {
      for (const auto& [step, sums] : steps) {
        if (step.store_sums) sums.clear(part);
      }
      const Range own = share_of(shape_.rows(), part, parts_);
      const Index thread = thread_index();
      for (Index first = own.begin; first < own.end;) {
        const Index image = first / shape_.area();
        const Index end =
            std::min({own.end, first + block_, by_image_ ? (image + 1) * shape_.area() : own.end});
        for (const BoundStep& bound : steps) bound.step.run({{first, end}, image, part, thread});
        first = end;
      }
    });
    for (const auto& [step, sums] : steps) {
      if (step.store_sums) step.store_sums(sums.total(parts_));
    }
  }

  const Graph& graph_;
  std::vector<Op> operations_;
  Shape shape_;
  Index parts_;
  bool by_image_ = false;
  /// A block has up to this many pixels.
  Index block_ = 0;
  Index scratch_bytes_ = 0;
  std::vector<Index> sums_at_;
  std::map<TensorId, Index> buffers_at_;
};

}  // namespace

Launch chain_launch(const Graph& graph, const std::vector<Op>& operations, op::Operands operands) {
  const Chain chain(graph, operations, operands);
  Launch launch = own_launch(
      [chain](const Addresses& at, std::byte* scratch) { return chain.bind(at, scratch); },
      chain.scratch_bytes());
  overwrite_an_input(graph, operations, operands);
  launch.ops = operations;
  launch.operands = std::move(operands);
  return launch;
}

}  // namespace residua::cpu
