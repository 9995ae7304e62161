#include "bench/statistics.h"

#include <cmath>
#include <random>

#include "support/helpers.h"

namespace residua::testing {
namespace {

TEST(Statistics, TheIntervalOfAMeanIsStudents) {
  const Change change =
      change_of(estimate_mean(std::vector{0.1, 0.2, 0.3, 0.4, 0.5}), Confidence::percent95);
  // 2.776 times the standard error, which is the root of 0.025 / 5.
  EXPECT_NEAR(std::log1p(change.value), 0.3, 1e-12);
  EXPECT_NEAR(std::log1p(change.low), 0.3 - 0.19629, 1e-4);
  EXPECT_NEAR(std::log1p(change.high), 0.3 + 0.19629, 1e-4);
}

TEST(Statistics, OnlyAnIntervalWhollyOnOneSideDecides) {
  EXPECT_EQ((Change{-0.2, -0.3, -0.06}).verdict(0.05), Verdict::fail);
  EXPECT_EQ((Change{-0.2, -0.3, -0.04}).verdict(0.05), Verdict::inconclusive);
  EXPECT_EQ((Change{0, -0.06, 0.06}).verdict(0.05), Verdict::inconclusive);
  EXPECT_EQ((Change{0, -0.04, 0.04}).verdict(0.05), Verdict::pass);
}

TEST(Statistics, TwoStepsAreTooFewToTell) {
  const Change change =
      change_of(estimate_speed({{2, 2}}) - estimate_speed({{1, 1}}), Confidence::percent95);
  EXPECT_DOUBLE_EQ(change.value, -0.5);
  EXPECT_EQ(change.verdict(0.05), Verdict::inconclusive);
}

TEST(Statistics, ADriftingMachineSeldomFailsAnEqualRunAndAFifthLessIsCaught) {
  std::mt19937 random(1);  // NOLINT(*-random-generator-seed)
  std::normal_distribution<double> normal;
  const auto run = [&](double seconds) {
    std::vector<double> steps(50);
    double drift = 0.02 * normal(random);
    for (double& step : steps) {
      drift = 0.9 * drift + 0.009 * normal(random);
      step = seconds * std::exp(drift + 0.03 * normal(random));
    }
    return estimate_speed({steps});
  };
  int false_alarms = 0;
  int caught = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    false_alarms +=
        change_of(run(1) - run(1), Confidence::percent95).verdict(0.05) == Verdict::fail ? 1 : 0;
    caught +=
        change_of(run(1.25) - run(1), Confidence::percent95).verdict(0.05) == Verdict::fail ? 1 : 0;
  }
  EXPECT_EQ(false_alarms, 0);
  EXPECT_GE(caught, 990);
}

}  // namespace
}  // namespace residua::testing
