#pragma once

#include "graph/tensor.h"

namespace residua {

/// Describes how a kernel slides along one axis. A tap is a position within the kernel.
struct Axis {
  Index kernel = 1;
  Index stride = 1;
  Index pad_before = 0;
  Index pad_after = 0;

  [[nodiscard]] constexpr bool fits(Index size) const {
    return size + pad_before + pad_after >= kernel;
  }
  [[nodiscard]] constexpr Index output_size(Index size) const {
    return (size + pad_before + pad_after - kernel) / stride + 1;
  }
  /// Returns the input position under `tap` for an output position. It may lie in the padding.
  [[nodiscard]] constexpr Index source(Index output, Index tap) const {
    return output * stride + tap - pad_before;
  }
  /// Returns the output position that has `input` under `tap`, or -1 if none of the `outputs` does.
  [[nodiscard]] constexpr Index target(Index input, Index tap, Index outputs) const {
    const Index span = input + pad_before - tap;
    return span >= 0 && span % stride == 0 && span / stride < outputs ? span / stride : -1;
  }
  /// Returns the taps of an output position that lie inside an input of `size`.
  [[nodiscard]] constexpr Range taps_inside(Index output, Index size) const {
    const Index origin = source(output, 0);
    return {origin < 0 ? -origin : 0, origin + kernel > size ? size - origin : kernel};
  }
  bool operator==(const Axis&) const = default;
};

/// The geometry of a convolution or a pooling.
struct Window {
  Axis vertical;
  Axis horizontal;

  [[nodiscard]] constexpr Shape output_shape(Shape input, Index channels) const {
    return {input.n, vertical.output_size(input.h), horizontal.output_size(input.w), channels};
  }
  [[nodiscard]] constexpr Shape filter_shape(Index outputs, Index inputs_per_group) const {
    return {outputs, vertical.kernel, horizontal.kernel, inputs_per_group};
  }
  bool operator==(const Window&) const = default;
};

constexpr Window square_window(Index kernel, Index stride, Index padding) {
  const Axis axis{kernel, stride, padding, padding};
  return {axis, axis};
}

}  // namespace residua
