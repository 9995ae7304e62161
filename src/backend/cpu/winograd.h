#pragma once

#include "base/index.h"

// The transforms of Winograd's convolution (Lavin and Gray 2016), which turn a 3x3 convolution of
// a tile of 4x4 outputs into independent products, one for each "point". Channels come in multiples
// of 16, and strides in memory count floats.
//
// At stride 1 it is F(4x4, 3x3), with 36 points. At stride 2, x falls into four "phases", of its
// odd and even rows and columns, which meet two taps or one in each direction. They share the 25
// points of F(4x4, 2x2), of which a single tap does not need the last row or column. That leaves 81
// multiplications of the 144.
namespace residua::cpu::winograd {

inline constexpr Index tile_side = 4;

/// How the transformed tiles of x or y lie in memory: by tile, point, phase and channel.
struct TileLayout {
  // Strides that are powers of two would crowd a few cache sets.
  TileLayout(Index channel_count, Index window_stride, bool of_x)
      : channels(channel_count),
        stride(window_stride),
        step(of_x ? stride : 1),
        point(round_up(step * step * channels, 16) + (step * step * channels % 128 == 0 ? 16 : 0)),
        tile(round_up((points() + 1) * point, 32) + 16) {}

  [[nodiscard]] Index points() const { return stride == 1 ? 36 : 25; }
  [[nodiscard]] Index phases_at(Index number) const {
    return (number / 5 < 4 ? step : 1) * (number % 5 < 4 ? step : 1);
  }
  /// Over all points.
  [[nodiscard]] Index phases() const { return step == 1 ? points() : 81; }

  Index channels;
  /// The window's, and the distance between the pixels of a phase.
  Index stride, step;
  /// A tile has room for one more point.
  Index point, tile;
};

/// How far a tile's input reaches beyond its own pixels, in both directions.
struct Halo {
  Index before = 0, after = 0;
};
[[nodiscard]] constexpr Halo halo_of(Index stride, Index step) {
  return {stride == step ? 1 : 0, step == 1 ? 1 : 0};
}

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

/// Reads the halo too, where the image has it.
void transform_inputs(const Band& band);
void restore_outputs(const Band& band);
/// The transpose of restore_outputs().
void transform_as_outputs(const Band& band);

struct FilterArgs {
  const float* filters;
  Index outputs, inputs, stride;
  /// For the data gradient, whose filters are mirrored and go from the outputs to the inputs.
  bool backward;
  /// For each point a packed matrix, `point_stride` apart.
  float* packed;
  Index point_stride;
};
/// `pieces` count the channels that the filters go to, in sixteens.
void transform_filters(const FilterArgs& args, Range pieces);

struct FilterGradientArgs {
  /// Of the data gradient's filters, as a tile of x for each output. Several copies are added up.
  const float* transformed;
  TileLayout layout;
  Index copies, copy_stride;
  float* gradients;
};
void restore_filter_gradients(const FilterGradientArgs& args, Range outputs);

}  // namespace residua::cpu::winograd
