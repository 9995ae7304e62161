#pragma once

#include "config/unset.h"
#include "data/augment/augmentation.h"
#include "graph/crop.h"

namespace residua {

/// How images become inputs. image_options.cpp gives each member's meaning.
struct ImageSettings {
  Index size = unset, channels = unset;
  Interpolation interpolation = {};
  double crop_ratio = 0;
  bool ignore_exif = false;
  std::array<double, 2> intensity_range = {};
  std::array<double, 3> mean = {}, deviation = {};
  std::array<Index, 3> bands = {};
  Background background = {};
};

}  // namespace residua
