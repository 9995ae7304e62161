// What all of tf_cnn_benchmarks' networks have in common.
#pragma once

#include "residua/layers.h"

namespace residua {

/// These are the tool's default options for batch norm.
inline constexpr BatchNormOptions tf_cnn_norm{
    .epsilon = 1e-3, .momentum = 0.001, .learn_scale = false};

/// Adds the last layer, and gives every variable the tool's initial distribution.
[[nodiscard]] Value tf_cnn_head(Value x, int classes);

}  // namespace residua
