#include "graph/nonlinearity.h"

#include <gtest/gtest.h>

namespace residua {
namespace {

// The values are those of PyTorch 2.10 in float64.
TEST(Activations, HavePyTorchsValues) {
  constexpr std::array inputs{-4.0, -0.5, 2.0, 7.0};
  const std::vector<std::pair<Nonlinearity, std::array<double, 4>>> expected{
      {Nonlinearity::relu, {0, 0, 2, 7}},
      {Nonlinearity::relu6, {0, 0, 2, 6}},
      {Nonlinearity::sigmoid, {0.01798621, 0.3775406688, 0.880797078, 0.9990889488}},
      {Nonlinearity::silu, {-0.0719448398, -0.1887703344, 1.761594156, 6.9936226416}},
      {Nonlinearity::gelu, {-0.000126685, -0.1542687694, 1.9544997361, 7}},
      {Nonlinearity::hardsigmoid, {0, 0.4166666667, 0.8333333333, 1}},
      {Nonlinearity::hardswish, {0, -0.2083333333, 1.6666666667, 7}},
      {Nonlinearity::mish, {-0.0725917408, -0.2207437747, 1.9439589595, 6.9999883798}}};
  EXPECT_EQ(expected.size() + 1, nonlinearity_names.size());
  for (const auto& [function, values] : expected) {
    for (std::size_t i = 0; i < inputs.size(); ++i)
      EXPECT_NEAR(value_at(function, inputs.at(i)), values.at(i), 1e-9) << name_of(function);
  }
}

}  // namespace
}  // namespace residua
