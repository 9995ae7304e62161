#pragma once

#include "residua/layers.h"

namespace residua {

/// Scales each channel of an image by a gate that is computed from the channels' means: Hu et al.
/// 2018.
struct SqueezeExcite {
  /// These name the two 1x1 convolutions, between which there are `hidden_channels`.
  std::string reduce, expand;
  int hidden_channels;
  Value (*activation)(Value) = relu;
  Value (*gate)(Value) = sigmoid;

  Value operator()(Value x) const {
    const Value hidden = activation(conv(global_average_pool(x), reduce,
                                         {.channels = hidden_channels, .kernel = 1, .bias = true}));
    return multiply(
        x, gate(conv(hidden, expand, {.channels = x.channels(), .kernel = 1, .bias = true})));
  }
};

}  // namespace residua
