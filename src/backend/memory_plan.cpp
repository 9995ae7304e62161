#include "backend/memory_plan.h"

#include <algorithm>

#include "base/error.h"
#include "graph/arena.h"

namespace residua {
namespace {

constexpr Index alignment = 256;
constexpr int unplaced = -1;

std::vector<Index> find_last_uses(const Graph& graph, std::span<const Launch> launches) {
  std::vector<Index> last_use(graph.tensors().size());
  for (Index now = 0; now < std::ssize(launches); ++now) {
    for (const TensorId id : launches[now].operands.reads) last_use[id.index] = now;
    for (const TensorId id : launches[now].operands.writes) last_use[id.index] = now;
  }
  return last_use;
}

}  // namespace

ProgramLayout lay_out_program(const Graph& graph, std::span<const Launch> launches) {
  const std::vector<Index> last_use = find_last_uses(graph, launches);
  // The first blocks are the launches' scratch, each live during its own launch only.
  std::vector<Lifetime> blocks;
  blocks.reserve(launches.size() + graph.tensors().size());
  for (Index now = 0; now < std::ssize(launches); ++now) {
    blocks.push_back({launches[now].scratch_bytes, now, now});
  }

  // Each output gets a new block, or extends the life of the block that it overwrites in place.
  std::vector<int> block_of(graph.tensors().size(), unplaced);
  for (Index now = 0; now < std::ssize(launches); ++now) {
    const op::Operands& operands = launches[now].operands;
    for (const TensorId input : operands.reads) {
      require(graph[input].persistent() || block_of[input.index] != unplaced,
              "a launch reads only what an earlier one has stored");
    }
    for (const TensorId output : operands.writes) {
      if (graph[output].persistent()) continue;
      const auto overwritten = std::ranges::find_if(operands.overwritable, [&](TensorId input) {
        return output == operands.writes.front() && block_of[input.index] != unplaced &&
               last_use[input.index] == now && graph[input].bytes() == graph[output].bytes();
      });
      if (overwritten == operands.overwritable.end()) {
        block_of[output.index] = static_cast<int>(blocks.size());
        blocks.push_back({graph[output].bytes(), now, now});
      } else {
        block_of[output.index] = block_of[overwritten->index];
      }
      blocks[block_of[output.index]].last = last_use[output.index];
    }
  }

  const ArenaPlan arena = plan_arena(blocks, alignment);
  ProgramLayout layout;
  layout.arena_bytes = arena.bytes;
  layout.scratch_offsets.assign(arena.offsets.begin(),
                                arena.offsets.begin() + std::ssize(launches));
  for (const int block : block_of) {
    layout.tensor_offsets.push_back(block == unplaced ? 0 : arena.offsets[block]);
  }
  return layout;
}

void MemoryPlan::include(const Graph& graph, const ProgramLayout& layout) {
  arena_bytes = std::max(arena_bytes, layout.arena_bytes);
  for (const Tensor& tensor : graph.tensors()) {
    if (!tensor.persistent()) continue;
    Index& bytes = buffer_bytes[tensor.buffer];
    bytes = std::max(bytes, round_up(tensor.offset + tensor.bytes(), alignment));
  }
}

Index MemoryPlan::total_bytes() const {
  Index total = arena_bytes;
  for (const auto& [name, bytes] : buffer_bytes) total += bytes;
  return total;
}

MemoryPlan plan_memory(Backend& backend, std::span<const Graph> graphs) {
  MemoryPlan plan;
  for (const Graph& graph : graphs)
    plan.include(graph, lay_out_program(graph, backend.lower_for_sizing(graph)));
  return plan;
}

MemoryPlan plan_memory_without_scratch(std::span<const Graph> graphs) {
  MemoryPlan plan;
  for (const Graph& graph : graphs) {
    plan.include(graph,
                 lay_out_program(graph, lower_each(graph, [](const Op&) { return Launch{}; })));
  }
  return plan;
}

}  // namespace residua
