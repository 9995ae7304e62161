#pragma once

#include "data/image_set.h"
#include "data/notices.h"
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

struct BadImage {
  std::string name;
  std::string error;
};

/// What decoding every image of a split showed.
struct SplitCheck {
  std::string format;
  std::optional<Numbering> numbering;
  /// With the bad ones.
  Index images = 0;
  std::vector<BadImage> bad = {};
  /// These count only the good ones.
  std::vector<Index> per_class = {};
  Index grey = 0;
  Index shortest_side = 0;
  Index longest_side = 0;
  /// The largest stored value among the images with more than eight bits a sample, and the
  /// brightest level that any of those comes out with.
  std::optional<double> deep_peak = {};
  int deep_brightest = 0;
};

[[nodiscard]] SplitCheck check_images(const ImageSet& set, const DecodeOptions& options,
                                      const Notices& notices);

/// A warning, if images of that peak and brightness are cut or nearly black for want of a range.
[[nodiscard]] std::optional<std::string> intensity_warning(const std::string& origin,
                                                           std::optional<double> deep_peak,
                                                           int deep_brightest);

}  // namespace residua
