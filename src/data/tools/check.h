#pragma once

#include "data/image_set.h"
#include "data/notices.h"

namespace residua {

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
