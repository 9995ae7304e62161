#include "backend/tuner.h"

#include <gtest/gtest.h>

#include <vector>

namespace residua {
namespace {

Contender taking(std::optional<double> seconds, bool correct = true) {
  return {[=] { return seconds; }, [=] { return correct; }};
}

TEST(Tuner, TakesTheFastestThatRunsAndIsCorrect) {
  EXPECT_EQ(fastest_correct(std::vector{taking(3), taking(1, false), taking({}), taking(2)}), 3U);
  EXPECT_EQ(fastest_correct(std::vector{taking(1), taking(1)}), 0U);
  EXPECT_EQ(fastest_correct(std::vector{taking({}), taking(1, false)}), std::nullopt);
}

}  // namespace
}  // namespace residua
