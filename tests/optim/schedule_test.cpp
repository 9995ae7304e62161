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
  const Schedule schedule{Decay::step, 1, 5, 90, 0, 0, {usual_milestones(90), 0.1}};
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

// The reference point for a batch of 4,096, with MLPerf's steps counted from 1.
TEST(Schedule, FollowsMlperfsPolynomial) {
  const Schedule schedule{Decay::polynomial, 10, 1560, 13137, 0, 1e-4};
  EXPECT_DOUBLE_EQ(schedule.rate_at(779), 5);
  for (const int t : {1561, 5000, 13137}) {
    const double left = 1 - (t - 1560.0) / (13137 - 1560 + 1);
    EXPECT_NEAR(schedule.rate_at(t - 1), (10 - 1e-4) * left * left + 1e-4, 1e-12);
  }
}

TEST(Schedule, FallsExponentiallyToItsFloor) {
  Schedule schedule{Decay::exponential, 1, 0, 1000, 0, 0.01, {{}, 0.25}, 100};
  EXPECT_DOUBLE_EQ(schedule.rate_at(150), 0.125);
  EXPECT_DOUBLE_EQ(schedule.rate_at(900), 0.01);
  schedule.staircase = true;
  EXPECT_DOUBLE_EQ(schedule.rate_at(199), 0.25);
}

TEST(Schedule, MakesOneCycle) {
  const Schedule schedule{Decay::one_cycle, 1, 30, 100, 0.04, 0.001};
  EXPECT_NEAR(schedule.rate_at(9), 0.04 + 0.96 / 4, 1e-12);
  EXPECT_DOUBLE_EQ(schedule.rate_at(29), 1);
  EXPECT_NEAR(schedule.rate_at(65), 0.5005, 1e-12);
}

}  // namespace
}  // namespace residua
