// The networks of inverted residual blocks (Sandler et al. 2018), with timm's names for their
// tensors. mobilenet.cpp and efficientnet.cpp hold their tables.
#pragma once

#include <vector>

#include "models/catalog.h"

namespace residua {

using ActivationFunction = Value (*)(Value);

/// A run of like blocks. Only the first has the stride.
struct InvertedBlocks {
  int repeats, kernel, stride;
  /// A block widens its input by this factor. With 1 it has no widening convolution.
  double expansion;
  int channels;
  ActivationFunction activation;
  bool squeeze_excite = false;
};

struct InvertedResidualNet {
  using Stage = std::vector<InvertedBlocks>;

  int stem_channels;
  std::vector<Stage> stages;
  int head_channels;
  /// This follows the stem and the head's convolutions.
  ActivationFunction activation;
  /// These multiply the blocks' channels and their repeats.
  double width = 1, depth = 1;
  /// MobileNetV3 has another gate in its squeeze-and-excitation. It also pools before the head's
  /// convolution, and after one to this many channels.
  std::optional<int> v3_last_channels = {};

  Value operator()(Value images, int classes) const;
};

/// Rounds to a multiple of 8, but never down by more than a tenth.
[[nodiscard]] int round_channels(double channels);

[[nodiscard]] TensorLandmarks inverted_residual_landmarks();

}  // namespace residua
