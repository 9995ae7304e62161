// These gather statistics about a set's images: from a sample to choose a run's defaults, or from
// all of them for `data check`.
#pragma once

#include "data/image_set.h"
#include "data/label_checks.h"
#include "data/notices.h"
#include "data/pixel_audit.h"
#include "graph/batch.h"

namespace residua {

inline constexpr Index surveyed_images = 256;

/// What up to that many images, spread evenly over a set, say about all of it.
struct Survey {
  /// These are zero unless all sampled images have one size.
  Index common_height = 0;
  Index common_width = 0;
  Index longest_side = 0;
  bool has_colour = false;
  /// These are of the channels as decoded, but with grey taken as RGB.
  PixelStatistics decoded;
  PixelStatistics grey;
  PixelAudit audit = {};
};

/// How a set's files store their pixels, to judge by 32 of them.
struct Storage {
  /// Most have this many bands of data. Grey and RGB both count as 3, and alpha does not count.
  Index bands = 3;
  /// A tenth of them or more have over eight bits a sample.
  bool is_deep = false;
  /// Most are TIFFs of several pages.
  bool has_pages = false;

  [[nodiscard]] bool needs_floats() const { return bands != 3 || is_deep || has_pages; }
};

/// Passes over damaged images. With a `background`, a band that is marked as alpha is always that.
[[nodiscard]] Storage storage_of(const ImageSet& set, Background background);

/// Skips damaged images, but throws the first one's error if none can be read.
[[nodiscard]] Survey survey_images(const ImageSet& set, const DecodeOptions& options = {});

/// Looks at up to `most` images, spread evenly over a set, and passes over damaged ones.
[[nodiscard]] PixelAudit audit_some_images(const ImageSet& set, const DecodeOptions& options,
                                           Index most = 32);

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
