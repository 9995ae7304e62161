// The kernels of the grouped convolution, each for one line of an image. Nothing here may be called
// unless has_wide_x86_vectors() is true.
#pragma once

#include <array>

#include "base/index.h"

namespace residua::cpu::grouped {

inline constexpr Index max_kernel = 7;
/// The kernels take this many pixels at a time, which divides the widths of ImageNet's networks.
inline constexpr Index tile = 7;
inline constexpr Index channel_unit = 8;
/// The filter keeps this many channels side by side.
inline constexpr Index vector_unit = 16;

/// One line of `width` pixels, and the padded lines under its windows. The tap s of the pixel w
/// meets the pixel w * stride + s of a padded line. That line must be readable, and finite, as far
/// as a whole last tile would reach.
struct Line {
  /// The kernel is 3, 5 or 7 wide, and the stride is 1 or 2.
  Index width, channels, kernel, stride;
  /// A group has this many channels, which is a power of two. Unless it is 1, the kernel is 3 wide.
  Index group_size;
  /// Only so many rows of taps have a padded line inside the image.
  Index rows = 0;
  std::array<const float*, max_kernel> padded{};
  /// For each padded line, this is the offset of its taps in the filter.
  std::array<Index, max_kernel> taps_at{};
};

/// Returns where a filter keeps a weight, within its row of taps. The weight joins the padded
/// line's `member` of a group to a `channel` of the other line. Its order is
/// [vector][member][tap][lane].
[[nodiscard]] constexpr Index weight_at(Index kernel, Index group_size, Index channel, Index member,
                                        Index tap) {
  return ((channel / vector_unit * group_size + member) * kernel + tap) * vector_unit +
         channel % vector_unit;
}

void convolve(const Line& line, const float* filter, float* result);
/// Adds the products of each tap's pixels with `values` to `sums`, which is laid out as a filter.
/// The stride must be 1.
void correlate(const Line& line, const float* values, float* sums);

}  // namespace residua::cpu::grouped
