#pragma once

#include "backend/cpu/own_convolution.h"
#include "backend/cpu/winograd.h"

namespace residua::cpu::winograd {

/// x or y as bands of tiles, which are numbered through the batch.
struct Side {
  Side(const ConvProblem& problem, bool of_x);

  [[nodiscard]] Index band_lines() const { return tile_side * layout.step; }
  /// Of the bands, and of the halo's lines that are in the same image.
  [[nodiscard]] Range pixels_of(Range bands, Halo halo = {}) const;

  Shape image;
  TileLayout layout;
  /// Tiles in an image.
  Index down, across;
};

/// How a convolution is cut into blocks of bands, and where its scratch lies.
///
/// Both gradients are those of the convolution that makes dx from dy. So the "sources" are the
/// tiles of x or of dy, and the "results" those of y or of dx. The weight gradient has x's tiles in
/// the results' place, until dx replaces them.
struct Plan {
  Plan(const ConvProblem& problem, bool both_gradients);

  [[nodiscard]] Index bands() const { return sources.image.n * sources.down; }
  [[nodiscard]] Index points() const { return sources.layout.points(); }
  [[nodiscard]] Halo halo() const { return halo_of(sources.layout.stride, sources.layout.step); }

  bool forward, makes_result, makes_dw;
  Side sources, results;
  Index parts;
  /// Of the transformed filters and of their gradients.
  Index filter_point, filter_floats, gradient_floats;
  /// If those fit the second cache level, each thread works through small blocks of its own.
  /// Otherwise the blocks are large, and the threads share each step.
  bool shared = false;
  /// The filters do not stay in that cache beside the tiles.
  bool far_filters = false;
  /// The bands that are multiplied together, and those that are transformed together.
  Index block = 0, chunk = 0;
  Index room_floats = 0;
  Index rooms_at = 0, sources_at = 0, results_at = 0, filters_at = 0, gradients_at = 0;
  ScratchPlan scratch;
};

}  // namespace residua::cpu::winograd
