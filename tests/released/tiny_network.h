#pragma once

#include <residua/layers.h>

namespace residua::testing {

/// The network of the recorded runs. Their checkpoints fit no other, so it must not change.
inline Value tiny_network(Value x, int classes) {
  x = relu(batch_norm(conv(x, "conv", {.channels = 4, .stride = 2}), "bn"));
  return linear(global_average_pool(x), "fc", {.outputs = classes});
}

}  // namespace residua::testing
