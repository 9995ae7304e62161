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
  /// Returns the number of phases, summed over all points.
  [[nodiscard]] Index phases() const { return step == 1 ? points() : 81; }

  Index channels;
  /// `stride` is the window's, and `step` is the distance between the pixels of a phase.
  Index stride, step;
  /// These are the strides between points and between tiles. A tile has room for one more point, so
  /// that results can lie one point before their sources.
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
  /// This is the first pixel of the band's first line. The lines around the band need not exist.
  float* pixels;
  Index first_line, height, width;
  /// The band's tiles follow each other, except for the last.
  float* tiles;
  float* last_tile;
  TileLayout layout;
  /// The tiles are not in this core's cache.
  bool cold;
};

/// Transforms a band's pixels into its tiles. It reads the halo too, where the image has one.
void transform_inputs(const Band& band);
/// Transforms a band's tiles back into its pixels.
void restore_outputs(const Band& band);
/// Applies the transpose of restore_outputs(), as the weight gradient needs.
void transform_as_outputs(const Band& band);

struct FilterArgs {
  const float* filters;
  Index outputs, inputs, stride;
  /// This is set for the data gradient, whose filters are mirrored and map outputs to inputs.
  bool backward;
  /// This receives a packed matrix for each point, `point_stride` apart.
  float* packed;
  Index point_stride;
};
/// Transforms the filters from some of the channels that they consume to some that they produce. A
/// piece is 16 of the latter.
void transform_filters(const FilterArgs& args, Range consumed, Range pieces);

struct FilterGradientArgs {
  /// This holds the gradients of the data gradient's transformed filters, laid out as one tile of x
  /// for each output. The kernel adds up `copies` of it.
  const float* transformed;
  TileLayout layout;
  Index copies, copy_stride;
  float* gradients;
};
void restore_filter_gradients(const FilterGradientArgs& args, Range outputs);

}  // namespace residua::cpu::winograd
