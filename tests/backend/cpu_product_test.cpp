#include <cmath>
#include <limits>

#include "backend/cpu/product.h"
#include "base/random.h"
#include "support/instruction_sets.h"

namespace residua::cpu {
namespace {

/// Holds a random product in which half of a is zero, as in a forward pass or a weight gradient.
struct HalfZeroProduct {
  explicit HalfZeroProduct(std::uint64_t seed) : is_gradient(seed % 2 == 1), add(seed % 3 == 0) {
    Random random(seed, Purpose::checking);
    rows = 16 + random.below(is_gradient ? 600 : 225);
    columns = sparse_columns + column_unit * random.below(6);
    // Between these depths, a gradient that may be sparse is cut into other slabs than a dense one.
    depth = seed % 4 < 2 ? 16 + random.below(112) : 200 + random.below(500);
    const auto draw = [&](Index count, bool rectified) {
      std::vector<float> values(count);
      for (float& value : values) {
        value = static_cast<float>(random.below(2001) - 1000) / 999;
        if (rectified) value = std::max(value, 0.0F);
      }
      return values;
    };
    a = draw(rows * depth, true);
    b = draw(depth * columns, false);
    c = draw(rows * columns, false);
  }

  float& of_a(Index row, Index k) { return a[is_gradient ? k * rows + row : row * depth + k]; }

  [[nodiscard]] std::vector<float> result(bool may_be_sparse) const {
    std::vector<float> packed(b.size());
    pack_panels({depth, columns, b.data(), columns, 1, packed.data()}, {0, columns / column_unit});
    std::vector<float> sums = c;
    ReadAhead ahead;
    multiply_blocks({.rows = rows,
                     .columns = columns,
                     .depth = depth,
                     .a = a.data(),
                     .a_row = is_gradient ? 1 : depth,
                     .a_k = is_gradient ? rows : 1,
                     .b = is_gradient ? b.data() : packed.data(),
                     .b_k = is_gradient ? columns : 0,
                     .c = sums.data(),
                     .c_row = columns,
                     .add = add,
                     .b_is_cold = !is_gradient,
                     .a_may_be_sparse = may_be_sparse},
                    ahead);
    return sums;
  }

  bool is_gradient, add;
  Index rows, columns, depth;
  std::vector<float> a, b, c;
};

template <class Check>
void for_each_sparse_product(const Check& check) {
  if (!has_wide_x86_vectors()) GTEST_SKIP() << "only AVX2 has a sparse kernel";
  int checked = 0;
  for_each_instruction_set([&] {
    for (std::uint64_t seed = 0; can_skip_zeros() && seed < 60; ++seed, ++checked) {
      SCOPED_TRACE(seed);
      check(HalfZeroProduct(seed));
    }
  });
  EXPECT_GT(checked, 0);
}

TEST(CpuProduct, SkippingZerosChangesNoBit) {
  for_each_sparse_product([](const HalfZeroProduct& product) {
    EXPECT_TRUE(product.result(true) == product.result(false));
  });
}

// A NaN in b shows which of a's values have been multiplied.
TEST(CpuProduct, ZerosAreSkippedOnlyWhereTheyAreMany) {
  for_each_sparse_product([](HalfZeroProduct product) {
    product.of_a(0, 0) = 0;
    product.b[0] = std::numeric_limits<float>::quiet_NaN();
    EXPECT_FALSE(std::isnan(product.result(true)[0]));
    std::ranges::fill(product.a, 1.0F);
    product.of_a(0, 0) = 0;
    EXPECT_TRUE(std::isnan(product.result(true)[0]));
  });
}

TEST(CpuProduct, NanIsNotSkippedAsAZero) {
  for_each_sparse_product([](HalfZeroProduct product) {
    product.of_a(3, product.depth - 1) = std::numeric_limits<float>::quiet_NaN();
    const std::vector<float> result = product.result(true);
    EXPECT_EQ(std::ranges::count_if(result, [](float sum) { return std::isnan(sum); }),
              product.columns);
  });
}

}  // namespace
}  // namespace residua::cpu
