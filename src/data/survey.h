// These gather statistics about a set's images: from a sample to choose a run's defaults, or from
// all of them for `data check`.
#pragma once

#include "data/image_set.h"
#include "data/notices.h"
#include "graph/batch.h"

namespace residua {

/// What up to 256 images, spread evenly over a set, say about all of it.
struct Survey {
  /// These are zero unless all sampled images have one size.
  Index common_height = 0;
  Index common_width = 0;
  Index longest_side = 0;
  bool has_colour = false;
  PixelStatistics rgb;
  PixelStatistics grey;
  /// These mean the same as in SplitCheck.
  std::optional<double> deep_peak = {};
  int deep_brightest = 0;
};

/// Skips damaged images, but throws the first one's error if none can be read.
[[nodiscard]] Survey survey_images(const ImageSet& set, const DecodeOptions& options = {});

struct BadImage {
  std::string name;
  std::string error;
};

/// What decoding every image of a split showed.
struct SplitCheck {
  std::string format;
  std::optional<Numbering> numbering;
  /// This count includes the bad images.
  Index images = 0;
  std::vector<BadImage> bad = {};
  /// The members from here on cover only the good images.
  std::vector<Index> per_class = {};
  Index grey = 0;
  Index shortest_side = 0;
  Index longest_side = 0;
  /// Among the images with more than eight bits a sample, these are the largest stored value and
  /// the brightest eight-bit level after decoding.
  std::optional<double> deep_peak = {};
  int deep_brightest = 0;
};

[[nodiscard]] SplitCheck check_images(const ImageSet& set, const DecodeOptions& options,
                                      const Notices& notices);

/// Returns a warning if deep images come out nearly black for want of --intensity-range.
[[nodiscard]] std::optional<std::string> intensity_warning(const std::string& origin,
                                                           std::optional<double> deep_peak,
                                                           int deep_brightest);

}  // namespace residua
