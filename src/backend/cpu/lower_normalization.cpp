#include "backend/cpu/lowering.h"
#include "backend/norm_arithmetic.h"
#include "graph/elements.h"

namespace residua::cpu {
namespace {

template <class Arithmetic, class Operation>
Launch per_channel(const Operation& op, Index channels) {
  return own_launch([=](const Addresses& at, std::byte*) -> Kernel {
    return [arithmetic = Arithmetic(op, at, channels)] {
      for (Index c = 0; c < arithmetic.channels; ++c) arithmetic(c);
    };
  });
}

/// Normalizes by a look-up table, since each channel of a pixel has only 256 possible values.
template <class Element>
Kernel look_up_pixels(const op::NormalizePixels& op, const Tensor& y, const Addresses& at) {
  const Index channels = y.shape.c;
  std::vector<Element> table(channels * 256);
  for (Index i = 0; i < std::ssize(table); ++i) {
    store_element(y.type, table.data(), i,
                  static_cast<double>(i % 256) * op.scale[i / 256] + op.shift[i / 256]);
  }
  return [=, rows = y.shape.rows(), pixels = at.as<const std::uint8_t>(op.pixels),
          result = at.as<Element>(op.y)] {
    parallel_for(rows, [&](Range range) {
      for (Index i = range.begin * channels; i < range.end * channels; i += channels) {
        for (Index c = 0; c < channels; ++c) result[i + c] = table[c * 256 + pixels[i + c]];
      }
    });
  };
}

template <DType type>
Kernel scale_float_pixels(const op::NormalizePixels& op, Shape shape, const Addresses& at) {
  return [=, pixels = at.as<const float>(op.pixels), result = at[op.y]] {
    parallel_for(shape.rows(), [&](Range range) {
      for (Index i = range.begin * shape.c; i < range.end * shape.c; i += shape.c) {
        for (Index c = 0; c < shape.c; ++c)
          store_element(type, result, i + c, double{pixels[i + c]} * op.scale[c] + op.shift[c]);
      }
    });
  };
}

}  // namespace

Launch Lowering::operator()(const op::NormalizePixels& op) const {
  const bool floats = graph[op.pixels].type == DType::f32;
  return own_launch([op, floats, y = graph[op.y]](const Addresses& at, std::byte*) {
    if (floats && y.type == DType::f32) return scale_float_pixels<DType::f32>(op, y.shape, at);
    if (floats && y.type == DType::f16) return scale_float_pixels<DType::f16>(op, y.shape, at);
    if (floats) return scale_float_pixels<DType::bf16>(op, y.shape, at);
    return y.type == DType::f32 ? look_up_pixels<float>(op, y, at)
                                : look_up_pixels<std::uint16_t>(op, y, at);
  });
}

Launch Lowering::operator()(const op::NormCoefficients& op) const {
  return per_channel<NormArithmetic>(op, shape(op.norm).c);
}

Launch Lowering::operator()(const op::NormGradientCoefficients& op) const {
  return per_channel<NormGradientArithmetic>(op, shape(op.norm).c);
}

}  // namespace residua::cpu
