// Packs blocks with known lifetimes into one arena. The optimal packing is NP-hard, so this is
// greedy by size: the largest block goes first, and each takes the lowest offset that is free for
// its whole lifetime. Ties go by input order, so the plan is the same in every run.
#include "graph/arena.h"

#include <algorithm>
#include <numeric>

namespace residua {

ArenaPlan plan_arena(std::span<const Lifetime> blocks, Index alignment) {
  std::vector<std::size_t> by_size(blocks.size());
  std::iota(by_size.begin(), by_size.end(), 0);
  std::ranges::sort(by_size, {}, [&](std::size_t i) { return std::pair(-blocks[i].bytes, i); });

  ArenaPlan plan{std::vector<Index>(blocks.size()), 0};
  std::vector<std::size_t> placed_by_offset;
  for (const std::size_t next : by_size) {
    const Lifetime& block = blocks[next];
    // Walks up through the placed blocks that are live at the same time, to the first gap that
    // fits.
    Index offset = 0;
    for (const std::size_t other : placed_by_offset) {
      if (blocks[other].last < block.first || block.last < blocks[other].first) continue;
      if (offset + block.bytes <= plan.offsets[other]) break;
      offset = std::max(offset, round_up(plan.offsets[other] + blocks[other].bytes, alignment));
    }
    plan.offsets[next] = offset;
    plan.bytes = std::max(plan.bytes, offset + block.bytes);
    const auto position = std::ranges::upper_bound(placed_by_offset, offset, {},
                                                   [&](std::size_t i) { return plan.offsets[i]; });
    placed_by_offset.insert(position, next);
  }
  return plan;
}

}  // namespace residua
