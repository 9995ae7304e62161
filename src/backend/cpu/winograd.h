#pragma once

#include "base/index.h"

// The transforms of Winograd's F(4x4, 3x3) (Lavin and Gray 2016), which turn a convolution of a
// tile into 36 independent products. Channels come in multiples of 16, and strides count floats.
namespace residua::cpu::winograd {

inline constexpr Index tile_side = 4;
inline constexpr Index points = 36;

/// How transformed tiles lie in memory: by tile, point and channel.
struct TileLayout {
  /// Strides that are powers of two would crowd a few cache sets.
  explicit TileLayout(Index channel_count)
      : channels(channel_count),
        point(channels + (channels % 128 == 0 ? 16 : 0)),
        tile(points * point + 16) {}

  Index channels, point, tile;
};

/// One row of an image's tiles.
struct Band {
  /// The first pixel of the band's first line. The lines around it need not exist.
  float* pixels;
  Index first_line, height, width;
  float* tiles;
  TileLayout layout;
  /// The tiles are not in this core's cache.
  bool far;
};

/// Reads the lines above and below too, where the image has them.
void transform_inputs(const Band& band);
void transform_output_gradients(const Band& band);
void restore_outputs(const Band& band);

struct FilterArgs {
  const float* filters;
  Index outputs, inputs;
  /// For the data gradient, whose filters are mirrored and go from the outputs to the inputs.
  bool backward;
  /// For each point a packed matrix, `point_stride` apart.
  float* packed;
  Index point_stride;
};
/// `pieces` count the packed matrices' columns in sixteens.
void transform_filters(const FilterArgs& args, Range pieces);

struct FilterGradientArgs {
  /// With a tile for each output. Several copies are added up.
  const float* transformed;
  TileLayout layout;
  Index copies, copy_stride;
  float* gradients;
};
void restore_filter_gradients(const FilterGradientArgs& args, Range outputs);

}  // namespace residua::cpu::winograd
