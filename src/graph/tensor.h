#pragma once

#include <compare>
#include <string>

#include "base/index.h"

namespace residua {

enum class DType { f64, f32, bf16, f16, u8 };

constexpr Index size_of(DType type) {
  switch (type) {
    case DType::f64:
      return 8;
    case DType::f32:
      return 4;
    case DType::u8:
      return 1;
    default:
      return 2;
  }
}

/// Every tensor has four dimensions, the last one contiguous. Activations are (batch, height,
/// width, channels), filters (outputs, height, width, inputs per group), and per-channel tables
/// (1, 1, rows, channels).
struct Shape {
  Index n = 1;
  Index h = 1;
  Index w = 1;
  Index c = 1;

  [[nodiscard]] constexpr Index rows() const { return n * h * w; }
  [[nodiscard]] constexpr Index elements() const { return rows() * c; }
  bool operator==(const Shape&) const = default;
};

constexpr Shape table_shape(Index rows, Index channels) { return {1, 1, rows, channels}; }
constexpr Shape vector_shape(Index length) { return table_shape(1, length); }

/// One bit per element: channel c of a pixel is bit c % 8 of the pixel's byte c / 8.
constexpr Shape mask_shape(Shape shape) {
  return {shape.n, shape.h, shape.w, divide_up(shape.c, 8)};
}

/// As "56x56x64", leaving out the batch.
[[nodiscard]] std::string describe_image_shape(Shape shape);

/// Names a tensor of a graph. The default stands for an optional operand that is absent.
struct TensorId {
  int index = -1;

  explicit operator bool() const { return index >= 0; }
  auto operator<=>(const TensorId&) const = default;
};

struct Tensor {
  Shape shape;
  DType type = DType::f32;
  /// The persistent buffer that holds it, at `offset` bytes. Empty if it lives in the arena.
  std::string buffer;
  Index offset = 0;

  [[nodiscard]] Index bytes() const { return shape.elements() * size_of(type); }
  [[nodiscard]] bool persistent() const { return !buffer.empty(); }
};

}  // namespace residua
