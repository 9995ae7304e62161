#pragma once

#include <vector>

namespace residua::compat::tf_cnn {

/// In images a second, over all timed steps so far.
struct Speed {
  double mean;
  double uncertainty;
  double jitter;
};

/// With `ewma` above zero, each step's time counts so much less in the mean than the next one's.
[[nodiscard]] Speed speed_of(const std::vector<double>& step_seconds, double batch, double ewma);

}  // namespace residua::compat::tf_cnn
