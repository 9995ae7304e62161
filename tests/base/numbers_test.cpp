#include <cmath>

#include "base/half.h"
#include "base/random.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

void expect_nearest_even(float (*widen)(std::uint16_t), std::uint16_t (*narrow)(float),
                         std::uint16_t infinity) {
  for (std::uint16_t bits = 0; bits + 1 < infinity; ++bits) {
    const float low = widen(bits);
    const float middle = low + (widen(static_cast<std::uint16_t>(bits + 1)) - low) / 2;
    ASSERT_EQ(narrow(low), bits);
    ASSERT_EQ(narrow(-low), bits | 0x8000);
    ASSERT_EQ(narrow(middle), bits + bits % 2);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(narrow(std::nextafter(middle, INFINITY)), bits + 1);
  }
  EXPECT_EQ(narrow(INFINITY), infinity);
  EXPECT_TRUE(std::isnan(widen(narrow(NAN))));
}

TEST(Half, RoundsEveryValueToNearestEven) {
  expect_nearest_even(from_f16, to_f16, 0x7c00);
  expect_nearest_even(from_bf16, to_bf16, 0x7f80);
  EXPECT_EQ(from_f16(0x3c00), 1);
  EXPECT_EQ(from_f16(to_f16(65519)), 65504);
  EXPECT_EQ(from_f16(to_f16(65520)), INFINITY);
}

TEST(Random, IsAFunctionOfItsKey) {
  const std::uint64_t first = Random(1, Purpose::shuffle, 2, 3).bits();
  EXPECT_EQ(Random(1, Purpose::shuffle, 2, 3).bits(), first);
  EXPECT_NE(Random(2, Purpose::shuffle, 2, 3).bits(), first);
  EXPECT_NE(Random(1, Purpose::weights, 2, 3).bits(), first);
  EXPECT_NE(Random(1, Purpose::shuffle, 3, 2).bits(), first);
}

TEST(Random, NormalHasTheRightMoments) {
  Random random(1, Purpose::checking);
  constexpr int count = 200000;
  std::array<double, 5> moments{};
  for (int i = 0; i < count; ++i) {
    const double value = random.normal();
    for (const int power : {1, 2, 4}) moments.at(power) += std::pow(value, power) / count;
  }
  EXPECT_NEAR(moments[1], 0, 0.01);
  EXPECT_NEAR(moments[2], 1, 0.01);
  EXPECT_NEAR(moments[4], 3, 0.1);
}

}  // namespace
}  // namespace residua::testing
