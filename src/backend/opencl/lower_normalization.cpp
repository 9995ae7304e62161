// Lowers batch norm, addition, ReLU and biases.
#include <algorithm>
#include <bit>

#include "backend/opencl/lowering.h"

namespace residua::opencl {
namespace {

/// The layout must match that of the struct of this name in kernels/reductions.cl.
struct Tiling {
  Tiling(Shape shape, Index group_size)
      : rows(checked_int(shape.rows())), channels(checked_int(shape.c)) {
    constexpr Index min_rows_per_item = 16;
    constexpr Index max_groups = 4096;
    const auto octets = static_cast<std::size_t>(divide_up(channels, 8));
    across =
        checked_int(std::min({static_cast<Index>(std::bit_ceil(octets)), Index{16}, group_size}));
    band_rows = checked_int(std::max(group_size / across * min_rows_per_item,
                                     divide_up(rows, divide_up(max_groups, columns()))));
    bands = checked_int(divide_up(rows, band_rows));
  }

  [[nodiscard]] Index columns() const { return divide_up(channels, Index{8} * across); }
  [[nodiscard]] Index groups() const { return columns() * bands; }
  [[nodiscard]] Index partials_bytes() const { return 2 * size_of(DType::f32) * channels * bands; }

  cl_int rows, channels, across, band_rows, bands;
};

/// Computes batch norm's `moments` or a bias's gradient `dbias`, whichever is given.
Launch sum_channels(const Lowering& on, TensorId x, TensorId moments, TensorId dbias) {
  const Shape size = on.shape(x);
  const Tiling tiling(size, on.queue.hardware().group_size);
  const auto bind = [=](const Addresses& at, std::byte* partials) {
    const KernelFile file = on.kernels("reductions", x);
    const Index middle = (size.h / 2 * size.w + size.w / 2) * size.c;
    const std::byte* pivot = moments ? at[x] + middle * size_of(file.stored) : nullptr;
    return in_sequence(
        {file.on_groups("gather_moments", tiling.groups(), {tiling, at[x], pivot, partials}),
         file.on_groups("finish_sums", size.c,
                        {tiling, wide(tiling.rows), partials, pivot, at[moments], at[dbias]})});
  };
  return own_launch(bind, tiling.partials_bytes());
}

}  // namespace

Launch Lowering::operator()(const op::NormalizePixels& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape y = shape(op.y);
    const cl_float4 scale{{op.scale[0], op.scale[1], op.scale[2], 0}};
    const cl_float4 shift{{op.shift[0], op.shift[1], op.shift[2], 0}};
    return kernels("normalization", op.y)
        .on_items("normalize_pixels", divide_up(y.elements(), 8),
                  {y.elements(), y.c, scale, shift, at[op.pixels], at[op.y]});
  });
}

Launch Lowering::operator()(const op::AddBias& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("normalization", op.x)
        .on_octets("add_bias", shape(op.x), {at[op.x], at[op.bias], at[op.y]});
  });
}

Launch Lowering::operator()(const op::BiasGradient& op) const {
  return sum_channels(*this, op.dy, {}, op.dbias);
}

Launch Lowering::operator()(const op::ChannelMoments& op) const {
  return sum_channels(*this, op.x, op.sums, {});
}

Launch Lowering::operator()(const op::NormCoefficients& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Index channels = shape(op.norm).c;
    const auto count = static_cast<double>(std::max<Index>(op.count, 1));
    return kernels("normalization", activation_type(graph.precision()))
        .on_items("norm_coefficients", channels,
                  {channels, wide(1 / count), count / std::max(count - 1, 1.0), op.epsilon,
                   op.momentum, at[op.sums], at[op.gamma], at[op.beta], at[op.running_mean],
                   at[op.running_variance], at[op.norm]});
  });
}

Launch Lowering::operator()(const op::Activate& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("normalization", op.x)
        .on_octets("activate", shape(op.x),
                   {op.relu, at[op.x], at[op.norm], at[op.residual], at[op.residual_norm], at[op.y],
                    at[op.mask]});
  });
}

Launch Lowering::operator()(const op::GateGradient& op) const {
  const Tiling tiling(shape(op.dy), queue.hardware().group_size);
  const auto bind = [op, tiling, *this](const Addresses& at, std::byte* partials) {
    const KernelFile file = kernels("reductions", op.dy);
    Kernel gate = file.on_groups("gate", tiling.groups(),
                                 {tiling, at[op.dy], at[op.other_dy], at[op.mask], at[op.x],
                                  at[op.norm], at[op.gated], partials});
    if (!op.sums) return gate;
    return in_sequence({gate, file.on_groups("finish_sums", tiling.channels,
                                             {tiling, wide(tiling.rows), partials, nullptr,
                                              at[op.sums], nullptr})});
  };
  return own_launch(bind, tiling.partials_bytes());
}

Launch Lowering::operator()(const op::NormGradientCoefficients& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Index channels = shape(op.norm).c;
    return kernels("normalization", activation_type(graph.precision()))
        .on_items("norm_gradient_coefficients", channels,
                  {channels, 1 / static_cast<double>(op.count), at[op.sums], at[op.norm],
                   at[op.dx_coeffs], at[op.dgamma], at[op.dbeta]});
  });
}

Launch Lowering::operator()(const op::NormDataGradient& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    return kernels("normalization", op.x)
        .on_octets("norm_data_gradient", shape(op.x),
                   {at[op.dy], at[op.mask], at[op.x], at[op.dx_coeffs], at[op.dx]});
  });
}

}  // namespace residua::opencl
