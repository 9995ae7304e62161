#pragma once

#include <array>
#include <string_view>

#include "base/random.h"
#include "data/image/image.h"
#include "graph/batch.h"

namespace residua {

/// How an image becomes a network's input. It is saved with the weights.
struct Preprocessing {
  Index height = 224;
  Index width = 224;
  Index channels = 3;
  /// Evaluation keeps the central part, this share of the shorter side.
  double crop_ratio = 0.875;
  PixelStatistics statistics;

  [[nodiscard]] Shape batch_shape(Index size) const { return {size, height, width, channels}; }
};

enum class Augment {
  /// The central crop that evaluation uses.
  none,
  /// That crop, shifted by up to an eighth over black, and mirrored half the time.
  crop_flip,
  /// 8 to 100% of the area at an aspect of 3:4 to 4:3, mirrored half the time.
  imagenet,
};

inline constexpr std::array<std::string_view, 3> augment_names{"none", "crop-flip", "imagenet"};

/// The result has the size and channels that `target` asks for.
[[nodiscard]] Image transform(Image image, const Preprocessing& target, Augment augment,
                              Random random);

}  // namespace residua
