#pragma once

#include <cstdint>
#include <span>

#include "objective/metric.h"

namespace residua {

/// What is known of one image: its class, or else a row of targets in which NaN is a missing one.
struct Truth {
  Index label = 0;
  std::span<const double> targets = {};
};

/// A network's outputs for the images of a split, beside the truth.
class ScoreSheet {
 public:
  /// `images` is the size of the whole split, over all ranks.
  ScoreSheet(Task task, std::vector<std::string> names, Index images);

  /// `sample` is the image's position in its set. `outputs` are logits, or for a regression the
  /// predictions in the targets' own units.
  void add(Index sample, std::span<const double> outputs, Truth truth, double loss);

  /// These two pass sheets between ranks. merge() replaces the rows by those of all `packed`
  /// sheets, in the order of the set.
  [[nodiscard]] std::string packed() const;
  void merge(const std::vector<std::string>& packed);

  [[nodiscard]] Index size() const;
};

}  // namespace residua
