#pragma once

#include "data/image/image.h"

// These change an image in place, each as torchvision defines it. Saturation and hue leave all but
// RGB as it is.
namespace residua::effect {

// A factor of 1 changes nothing.
void scale_brightness(const Canvas& canvas, double factor);
void scale_contrast(const Canvas& canvas, double factor);
void scale_saturation(const Canvas& canvas, double factor);
void scale_sharpness(const Canvas& canvas, double factor);

/// Turns the hue by `turn`, a share of the full circle.
void turn_hue(const Canvas& canvas, double turn);
/// Keeps the highest bits.
void posterize(const Canvas& canvas, int bits);
/// Inverts the values from `threshold` up.
void solarize(const Canvas& canvas, double threshold);
/// Stretches each channel to the whole range.
void autocontrast(const Canvas& canvas);
/// Flattens each channel's histogram.
void equalize(const Canvas& canvas);

/// Maps an output pixel (x, y) to its source (xx·x + xy·y + x0, yx·x + yy·y + y0), both measured
/// from the centre.
struct Affine {
  double xx = 1, xy = 0, x0 = 0;
  double yx = 0, yy = 1, y0 = 0;
};

/// Samples the nearest source pixel, or black outside the image.
void warp(const Canvas& canvas, const Affine& source);

/// Describes a turn about the centre, anticlockwise.
[[nodiscard]] Affine rotation_by(double degrees);
/// Turns the image so, but samples it bilinearly. The corners are left black.
void rotate(const Canvas& canvas, double degrees);

}  // namespace residua::effect
