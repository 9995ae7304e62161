#pragma once

#include <span>

#include "graph/batch.h"

namespace residua {

/// How many images had their class first among the logits, and among the first five.
struct Hits {
  double top1 = 0;
  double top5 = 0;

  /// A tie goes to the earlier class.
  void count(std::span<const float> logits, Index label);
  /// Of the slots that hold an image.
  void count(std::span<const float> logits, const Batch& batch);
  [[nodiscard]] Hits over(double images) const { return {top1 / images, top5 / images}; }
};

}  // namespace residua
