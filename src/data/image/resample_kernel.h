#pragma once

#include <vector>

#include "data/image/image.h"

namespace residua {

/// For each output position of one axis, the inputs that it averages and their weights.
struct AxisFilter {
  /// All inputs that are used.
  Range reach;
  /// Each output has this many weights, the unused ones zero.
  Index stride = 1;
  std::vector<Range> inputs = {};
  std::vector<float> weights = {};
};

/// Across and then down, rounding to bytes between the two as Pillow does. `reversed` says that the
/// inputs of `down` fall as its outputs rise.
void apply_filters(const Image& image, const AxisFilter& down, const AxisFilter& across,
                   bool reversed, const Canvas& canvas);

}  // namespace residua
