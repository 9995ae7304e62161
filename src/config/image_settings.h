#pragma once

#include "config/unset.h"
#include "data/augment/augmentation.h"
#include "graph/crop.h"

namespace residua {

/// How images become inputs. image_options.cpp gives each member's meaning.
struct ImageSettings {
  /// These are the height and the width.
  std::array<Index, 2> size{unset, unset};
  Index channels = unset;
  Fit fit = {};
  Interpolation interpolation = {};
  double crop_ratio = 0;
  bool ignore_exif = false;
  std::vector<IntensityRange> ranges = {};
  std::vector<double> mean = {}, deviation = {};
  std::vector<Index> bands = {};
  Background background = {};
  PixelType pixel_type = {};
};

}  // namespace residua
