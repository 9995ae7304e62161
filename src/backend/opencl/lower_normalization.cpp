// Lowers batch norm, layer norm, activations and the sums over pixels.
#include <algorithm>
#include <bit>

#include "backend/affine.h"
#include "backend/opencl/lowering.h"
#include "graph/batch.h"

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

const std::byte* address_of(const float* values) {
  return reinterpret_cast<const std::byte*>(values);
}

/// Runs the gate's kernel. Its sums go to `op.sums`, or else one of them to `one_sum`: that of the
/// products with `op.x` if there is one, and otherwise the plain one.
Launch gate_launch(const Lowering& on, const op::GateGradient& op, TensorId one_sum) {
  const Tiling tiling(on.shape(op.dy), on.queue.hardware().group_size);
  const auto bind = [=](const Addresses& at, std::byte* partials) {
    const KernelFile file = on.kernels("reductions", op.dy);
    const Affine of_x = affine_of(on.graph, at, op.norm, op.scale, op.bias);
    Kernel gate =
        file.on_groups("gate", tiling.groups(),
                       {tiling, at[op.dy], at[op.other_dy], at[op.mask], at[op.x], at[op.norm],
                        static_cast<int>(op.function), address_of(of_x.scale),
                        address_of(of_x.shift), at[op.gated], partials});
    if (!op.sums && !one_sum) return gate;
    return in_sequence({gate, file.on_groups("finish_sums", tiling.channels,
                                             {tiling, wide(tiling.rows), partials, nullptr,
                                              at[op.sums], at[one_sum], static_cast<bool>(op.x)})});
  };
  return own_launch(bind, tiling.partials_bytes());
}

}  // namespace

Launch Lowering::operator()(const op::NormalizePixels& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape y = shape(op.y);
    static_assert(max_channels == 32, "normalization.cl declares this table as BandScaling");
    std::array<cl_float, 2 * max_channels> scaling{};
    std::ranges::copy(op.scale, scaling.begin());
    std::ranges::copy(op.shift, scaling.begin() + max_channels);
    const KernelFile file = kernels("normalization", op.y);
    if (graph[op.pixels].type == DType::f32) {
      return file.on_items("normalize_float_pixels", y.elements(),
                           {y.elements(), y.c, scaling, at[op.pixels], at[op.y]});
    }
    const cl_float4 scale{{scaling[0], scaling[1], scaling[2], 0}};
    const cl_float4 shift{
        {scaling[max_channels], scaling[max_channels + 1], scaling[max_channels + 2], 0}};
    return file.on_items("normalize_pixels", divide_up(y.elements(), 8),
                         {y.elements(), y.c, scale, shift, at[op.pixels], at[op.y]});
  });
}

Launch Lowering::operator()(const op::ImageSum& op) const {
  Tiling tiling(shape(op.x), queue.hardware().group_size);
  tiling.band_rows = checked_int(shape(op.x).area());
  tiling.bands = checked_int(shape(op.x).n);
  return own_launch([op, tiling, *this](const Addresses& at, std::byte*) {
    return kernels("reductions", op.x)
        .on_groups("sum_images", tiling.groups(),
                   {tiling, op.scale, at[op.x], at[op.factor], at[op.y]});
  });
}

Launch Lowering::operator()(const op::ChannelSum& op) const {
  return gate_launch(*this, {.dy = op.x, .x = op.factor}, op.y);
}

Launch Lowering::operator()(const op::ChannelMoments& op) const {
  const Shape size = shape(op.x);
  const Tiling tiling(size, queue.hardware().group_size);
  const auto bind = [=, *this](const Addresses& at, std::byte* partials) {
    const KernelFile file = kernels("reductions", op.x);
    const Index middle = (size.h / 2 * size.w + size.w / 2) * size.c;
    const std::byte* pivot = at[op.x] + middle * size_of(file.stored);
    return in_sequence(
        {file.on_groups("gather_moments", tiling.groups(), {tiling, at[op.x], pivot, partials}),
         file.on_groups(
             "finish_sums", size.c,
             {tiling, wide(tiling.rows), partials, pivot, at[op.sums], nullptr, false})});
  };
  return own_launch(bind, tiling.partials_bytes());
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
    const Affine of_x = affine_of(graph, at, op.norm, op.scale, op.bias);
    const Affine of_residual = affine_of(graph, at, op.residual_norm);
    return kernels("normalization", op.x)
        .on_octets("activate", shape(op.x),
                   {static_cast<int>(op.function), at[op.x], address_of(of_x.scale),
                    address_of(of_x.shift), at[op.residual], address_of(of_residual.scale),
                    address_of(of_residual.shift), at[op.y], at[op.mask]});
  });
}

Launch Lowering::operator()(const op::GateGradient& op) const { return gate_launch(*this, op, {}); }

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

Launch Lowering::operator()(const op::LayerNorm& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape x = shape(op.x);
    return kernels("normalization", op.x)
        .on_items("layer_norm", x.rows(),
                  {x.rows(), x.c, op.epsilon, at[op.x], at[op.y], at[op.inverse_deviation]});
  });
}

Launch Lowering::operator()(const op::LayerNormGradient& op) const {
  return own_launch([op, *this](const Addresses& at, std::byte*) {
    const Shape y = shape(op.y);
    return kernels("normalization", op.y)
        .on_items("layer_norm_gradient", y.rows(),
                  {y.rows(), y.c, at[op.dy], at[op.y], at[op.inverse_deviation], at[op.dx]});
  });
}

}  // namespace residua::opencl
