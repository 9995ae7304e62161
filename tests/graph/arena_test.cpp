#include "graph/arena.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace residua {
namespace {

TEST(Arena, BlocksThatLiveTogetherNeverShareBytes) {
  EXPECT_TRUE(rc::check([] {
    std::vector<Lifetime> blocks(*rc::gen::inRange(0, 40));
    for (Lifetime& block : blocks) {
      block.bytes = *rc::gen::inRange(0, 1000);
      block.first = *rc::gen::inRange(0, 20);
      block.last = block.first + *rc::gen::inRange(0, 10);
    }
    const ArenaPlan plan = plan_arena(blocks, 64);
    for (std::size_t a = 0; a < blocks.size(); ++a) {
      RC_ASSERT(plan.offsets[a] % 64 == 0);
      RC_ASSERT(plan.offsets[a] + blocks[a].bytes <= plan.bytes);
      for (std::size_t b = 0; b < a; ++b) {
        const bool together =
            blocks[a].first <= blocks[b].last && blocks[b].first <= blocks[a].last;
        const bool overlap = plan.offsets[a] < plan.offsets[b] + blocks[b].bytes &&
                             plan.offsets[b] < plan.offsets[a] + blocks[a].bytes;
        RC_ASSERT_FALSE(together && overlap);
      }
    }
  }));
}

TEST(Arena, AChainNeedsRoomForTwo) {
  const std::vector<Lifetime> chain{{128, 0, 1}, {128, 1, 2}, {128, 2, 3}, {128, 3, 4}};
  EXPECT_EQ(plan_arena(chain, 64).bytes, 256);
}

}  // namespace
}  // namespace residua
