// These gather statistics about a set's images: from a sample to choose a run's defaults, or from
// all of them for `data check`.
#pragma once

#include "data/image_set.h"
#include "data/label_checks.h"
#include "data/notices.h"
#include "data/pixel_audit.h"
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
  PixelAudit audit = {};
};

/// Skips damaged images, but throws the first one's error if none can be read.
[[nodiscard]] Survey survey_images(const ImageSet& set, const DecodeOptions& options = {});

/// Looks at a few images of a set that no survey has looked at, and passes over damaged ones.
[[nodiscard]] PixelAudit audit_some_images(const ImageSet& set, const DecodeOptions& options);

struct BadImage {
  std::string name;
  std::string error;
};

/// What decoding every image of a split showed.
struct SplitCheck {
  /// This count includes the bad images.
  Index images = 0;
  std::vector<BadImage> bad = {};
  /// The members from here on cover only the good images.
  std::vector<Index> per_class = {};
  Index grey = 0;
  Index shortest_side = 0;
  Index longest_side = 0;
  PixelAudit audit = {};
  ImageKeys contents = {};
};

[[nodiscard]] SplitCheck check_images(const ImageSet& set, const DecodeOptions& options,
                                      const Notices& notices);

}  // namespace residua
