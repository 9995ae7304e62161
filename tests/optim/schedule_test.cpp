#include "optim/schedule.h"

#include <gtest/gtest.h>

namespace residua {
namespace {

TEST(Schedule, WarmsUpInAStraightLine) {
  const Schedule schedule{Decay::constant, 0.4, 4, 100};
  EXPECT_DOUBLE_EQ(schedule.rate_at(0), 0.1);
  EXPECT_DOUBLE_EQ(schedule.rate_at(3), 0.4);
  EXPECT_DOUBLE_EQ(schedule.rate_at(99), 0.4);
}

TEST(Schedule, StepsAtEpochs30And60And80Of90) {
  const Schedule schedule{Decay::step, 1, 5, 90};
  for (const auto& [step, rate] :
       {std::pair{29, 1.0}, {30, 0.1}, {59, 0.1}, {60, 0.01}, {79, 0.01}, {80, 0.001}}) {
    EXPECT_DOUBLE_EQ(schedule.rate_at(step), rate) << step;
  }
}

TEST(Schedule, FollowsACosineAfterTheWarmUp) {
  const Schedule schedule{Decay::cosine, 2, 10, 110};
  EXPECT_DOUBLE_EQ(schedule.rate_at(10), 2);
  EXPECT_NEAR(schedule.rate_at(60), 1, 1e-12);
  EXPECT_NEAR(schedule.rate_at(109), 0, 1e-3);
}

}  // namespace
}  // namespace residua
