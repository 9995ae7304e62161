#include "backend/tuner.h"

#include <gtest/gtest.h>

#include <vector>

namespace residua {
namespace {

Contender taking(std::optional<double> seconds, bool correct = true, double handicap = 1) {
  return {[=] { return seconds; }, [=] { return correct; }, handicap};
}

TEST(Tuner, TakesTheFastestThatRunsAndIsCorrect) {
  EXPECT_EQ(fastest_correct(std::vector{taking(3), taking(1, false), taking({}), taking(2)}), 3U);
  EXPECT_EQ(fastest_correct(std::vector{taking(1), taking(0.8, true, 1.35)}), 0U);
  EXPECT_EQ(fastest_correct(std::vector{taking({}), taking(1, false)}), std::nullopt);
}

TEST(Tuner, GivesARivalWithASlowFirstCallMoreRounds) {
  const auto winner_against = [](double first_call) {
    int calls = 0;
    const Contender rival{.time = [&] { return ++calls == 1 ? first_call : 0.5; },
                          .handicap = 1.35};
    const std::size_t winner = fastest_correct(std::vector{taking(1), rival}, 5).value();
    return std::pair(winner, calls);
  };
  EXPECT_EQ(winner_against(0.9), std::pair(1UL, 5));
  EXPECT_EQ(winner_against(1.1), std::pair(0UL, 1));
}

}  // namespace
}  // namespace residua
