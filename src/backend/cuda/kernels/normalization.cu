// The element-wise passes of batch norm, addition, activations and biases, and their coefficients.
#include "backend/affine.h"
#include "backend/cuda/kernels/octets.cuh"
#include "backend/norm_arithmetic.h"

namespace residua::cuda {
namespace {

using op::DxRow;

struct PixelScaling {
  float scale0, scale1, scale2, shift0, shift1, shift2;
};

/// Treats the batch as one long row of values. A thread takes eight at a time if their number is a
/// multiple of eight (`whole`), and otherwise one.
template <class T, bool whole>
RESIDUA_KERNEL normalize_pixels(Index count, int channels, PixelScaling by,
                                const std::uint8_t* pixels, T* y) {
  const auto normalized = [&](int c, float value) {
    if (c == 0) return value * by.scale0 + by.shift0;
    return c == 1 ? value * by.scale1 + by.shift1 : value * by.scale2 + by.shift2;
  };
  constexpr int step = whole ? octet : 1;
  for_each_item(count / step, [&](Index i) {
    int c = static_cast<int>(i * step % channels);
    if constexpr (whole) {
      const Octet<std::uint8_t> values = reinterpret_cast<const Octet<std::uint8_t>*>(pixels)[i];
      Octet<T> results;
      for (int lane = 0; lane < octet; ++lane, c = c + 1 == channels ? 0 : c + 1) {
        results.at[lane] = narrow<T>(normalized(c, values[lane]));
      }
      reinterpret_cast<Octet<T>*>(y)[i] = results;
    } else {
      y[i] = narrow<T>(normalized(c, pixels[i]));
    }
  });
}

template <class T>
struct Addends {
  Octet<T> main, side;
};

template <class T, bool whole, bool by_formula>
RESIDUA_KERNEL activate(
    Tiling tiling, const T* x, Affine of_x, const T* residual, Affine of_residual,
    Nonlinearity function, T* y,
    std::uint8_t* mask) {  // NOLINT(*-non-const-parameter): the lambda writes it.
  const Lane<whole> me(tiling);
  if (me.idle()) return;
  const Octet<float> scale = me.load_or(of_x.scale, 1);
  const Octet<float> residual_scale = me.load_or(of_residual.scale, 1);
  Octet<float> shift = me.load_optional(of_x.shift, 0);
  const Octet<float> residual_shift = me.load_optional(of_residual.shift, 0);
  for (int lane = 0; lane < octet; ++lane) shift.at[lane] += residual_shift[lane];
  const auto fetch = [&](int row) {
    return Addends<T>{me.load(x, row), me.load_optional(residual, row)};
  };
  me.template for_each_row_fetched<by_formula ? 1 : 2>(fetch, [&](int row, const Addends<T>& in) {
    unsigned bits = 0;
    me.store(y, row, [&](int lane) {
      const float sum =
          in.main[lane] * scale[lane] + (in.side[lane] * residual_scale[lane] + shift[lane]);
      if constexpr (by_formula) return value_at(function, sum);
      bits |= (sum > 0 ? 1U : 0U) << lane;
      return function == Nonlinearity::relu ? value_at(Nonlinearity::relu, sum) : sum;
    });
    if (mask != nullptr) mask[me.mask_offset(row)] = static_cast<std::uint8_t>(bits);
  });
}

template <class T, bool whole>
RESIDUA_KERNEL norm_data_gradient(Tiling tiling, const T* dy, const std::uint8_t* mask, const T* x,
                                  const float* dx_coeffs, T* dx) {
  const Lane<whole> me(tiling);
  if (me.idle()) return;
  const Octet<float> of_gradient = me.load(dx_coeffs, DxRow::of_gradient);
  const Octet<float> of_centered = me.load(dx_coeffs, DxRow::of_centered);
  const Octet<float> constant = me.load(dx_coeffs, DxRow::constant);
  const Octet<float> mean = me.load(dx_coeffs, DxRow::mean);
  me.for_each_row([&](int row) {
    const Octet<T> gradient = me.load(dy, row);
    const Octet<T> input = me.load(x, row);
    const unsigned bits = mask == nullptr ? 0xffU : mask[me.mask_offset(row)];
    me.store(dx, row, [&](int lane) {
      const float g = ((bits >> lane) & 1U) != 0 ? gradient[lane] : 0.0F;
      return of_gradient[lane] * g +
             (of_centered[lane] * (input[lane] - mean[lane]) + constant[lane]);
    });
  });
}

template <class Arithmetic>
RESIDUA_KERNEL per_channel(Arithmetic arithmetic) {
  for_each_item(arithmetic.channels, arithmetic);
}

template <class Arithmetic, class Operation>
Launch coefficients_launch(Stream stream, const Operation& op, Index channels) {
  return own_launch([=](const Addresses& at, std::byte*) {
    return bound(stream, per_channel<Arithmetic>, grid_for(channels), Arithmetic(op, at, channels));
  });
}

}  // namespace

Launch KernelLowering::operator()(const op::NormalizePixels& op) const {
  return own_launch([op, on = stream, y = graph[op.y]](const Addresses& at, std::byte*) {
    return with_element(y.type, [&](auto element) {
      using T = decltype(element);
      const Index count = y.shape.elements();
      return bound(on, count % octet == 0 ? normalize_pixels<T, true> : normalize_pixels<T, false>,
                   grid_for(count / octet), count, static_cast<int>(y.shape.c),
                   {op.scale[0], op.scale[1], op.scale[2], op.shift[0], op.shift[1], op.shift[2]},
                   at.as<std::uint8_t>(op.pixels), at.as<T>(op.y));
    });
  });
}

Launch KernelLowering::operator()(const op::Activate& op) const {
  return own_launch([op, *this, x = graph[op.x]](const Addresses& at, std::byte*) {
    return with_layout(x, [&](auto element, auto whole) {
      return with_function(op.function, [&](auto by_formula) {
        using T = decltype(element);
        return bound(stream, activate<T, decltype(whole)::value, decltype(by_formula)::value>,
                     pointwise_tiling(x.shape).grid(), pointwise_tiling(x.shape), at.as<T>(op.x),
                     affine_of(graph, at, op.norm, op.scale, op.bias), at.as<T>(op.residual),
                     affine_of(graph, at, op.residual_norm), op.function, at.as<T>(op.y),
                     at.as<std::uint8_t>(op.mask));
      });
    });
  });
}

Launch KernelLowering::operator()(const op::NormDataGradient& op) const {
  return own_launch([op, on = stream, x = graph[op.x]](const Addresses& at, std::byte*) {
    return with_layout(x, [&](auto element, auto whole) {
      using T = decltype(element);
      return bound(on, norm_data_gradient<T, decltype(whole)::value>,
                   pointwise_tiling(x.shape).grid(), pointwise_tiling(x.shape), at.as<T>(op.dy),
                   at.as<std::uint8_t>(op.mask), at.as<T>(op.x), at.as<float>(op.dx_coeffs),
                   at.as<T>(op.dx));
    });
  });
}

Launch KernelLowering::operator()(const op::NormCoefficients& op) const {
  return coefficients_launch<NormArithmetic>(stream, op, graph[op.norm].shape.c);
}

Launch KernelLowering::operator()(const op::NormGradientCoefficients& op) const {
  return coefficients_launch<NormGradientArithmetic>(stream, op, graph[op.norm].shape.c);
}

}  // namespace residua::cuda
