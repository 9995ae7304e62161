#include "compat/tf_cnn/speed.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace residua::compat::tf_cnn {
namespace {

// Without sorting, since a long run asks after every few steps.
double median_of(std::vector<double>& values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return values.size() % 2 == 1 ? *middle
                                : (*middle + *std::max_element(values.begin(), middle)) / 2;
}

}  // namespace

Speed speed_of(const std::vector<double>& step_seconds, double batch, double ewma) {
  const auto steps = static_cast<double>(step_seconds.size());
  double seconds = 0;
  double weight = 0;
  std::vector<double> speeds;
  speeds.reserve(step_seconds.size());
  for (const double step : step_seconds) {
    seconds = seconds * (1 - ewma) + step;
    weight = weight * (1 - ewma) + 1;
    speeds.push_back(batch / step);
  }
  const double mean = std::accumulate(speeds.begin(), speeds.end(), 0.0) / steps;
  const double median = median_of(speeds);
  double squares = 0;
  for (double& speed : speeds) {
    squares += (speed - mean) * (speed - mean);
    speed = std::abs(speed - median);
  }
  // The factor makes the median deviation a normal distribution's standard one.
  return {batch * weight / seconds, std::sqrt(squares) / steps, 1.4826 * median_of(speeds)};
}

}  // namespace residua::compat::tf_cnn
