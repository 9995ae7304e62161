#pragma once

#include "data/image_set.h"
#include "graph/batch.h"

namespace residua {

/// What some hundred images, spread evenly over a set, say about all of it.
struct Survey {
  /// Zero unless they all have one size.
  Index common_height = 0;
  Index common_width = 0;
  Index longest_side = 0;
  bool has_colour = false;
  PixelStatistics rgb;
  PixelStatistics grey;
  /// As in SplitCheck.
  std::optional<double> deep_peak = {};
  int deep_brightest = 0;
};

/// Passes over damaged images, but throws the first one's error if none can be read.
[[nodiscard]] Survey survey_images(const ImageSet& set, const DecodeOptions& options = {});

}  // namespace residua
