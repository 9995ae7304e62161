#include "backend/cuda/conv_library.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backend/cuda/adapters.h"

namespace residua::cuda {
namespace {

/// Tells whether cuDNN can use the graph's own tensor for a role. Any other role needs scratch.
bool is_direct(const ConvSpec& spec, Role role) {
  if (role == Role::w) return activation_type(spec.precision) == DType::f32;
  return role == Role::x || role == Role::y || role == Role::norm_input || role == Role::mean ||
         role == Role::inverse_deviation;
}

void point_at_graph(const ConvSpec& spec, const ConvOperands& operands, const Addresses& at,
                    ConvAddresses& roles) {
  roles[Role::x] = at[spec.normed() ? operands.norm_input : operands.x];
  roles[Role::y] = at[operands.y];
  if (is_direct(spec, Role::w)) roles[Role::w] = at[operands.w];
  if (spec.pattern != Pattern::gated_data_gradient) return;
  const Index row_bytes = spec.x.c * size_of(DType::f32);
  roles[Role::norm_input] = at[operands.norm_input];
  roles[Role::mean] = at[operands.norm] + op::NormRow::mean * row_bytes;
  roles[Role::inverse_deviation] = at[operands.norm] + op::NormRow::inverse_deviation * row_bytes;
}

/// Returns how many kernels with_adapters() puts around the plan.
int adapter_count(const ConvSpec& spec) {
  return (is_direct(spec, Role::w) ? 0 : 1) + (spec.normed() ? 1 : 0) + (spec.with_sums() ? 1 : 0) +
         (spec.pattern == Pattern::gated_data_gradient ? 2 : 0);
}

Kernel with_adapters(Stream stream, const ConvSpec& spec, const ConvOperands& operands,
                     const Addresses& at, const ConvAddresses& roles, const Kernel& plan) {
  const DType type = activation_type(spec.precision);
  const bool narrow = !is_direct(spec, Role::w);
  const bool writes_filter = spec.direction() == op::ConvDirection::weight_gradient;
  const bool gated = spec.pattern == Pattern::gated_data_gradient;
  std::vector<Kernel> kernels;
  if (narrow && !writes_filter) {
    kernels.push_back(convert_kernel(stream, spec.w.elements(), DType::f32, at[operands.w], type,
                                     roles.at(Role::w)));
  }
  if (spec.normed()) {
    kernels.push_back(prologue_kernel(stream, spec.x.c, at[operands.norm], roles.at(Role::scale),
                                      roles.at(Role::shift)));
  }
  if (gated) {
    kernels.push_back(affine_kernel(stream, spec.x.c, at[operands.norm], roles.at(Role::gamma),
                                    roles.at(Role::beta)));
  }
  kernels.push_back(plan);
  if (narrow && writes_filter) {
    kernels.push_back(convert_kernel(stream, spec.w.elements(), type, roles.at(Role::w), DType::f32,
                                     at[operands.w]));
  }
  if (spec.with_sums()) {
    kernels.push_back(join_sums_kernel(stream, spec.y.c, roles.at(Role::sum),
                                       roles.at(Role::square_sum), nullptr, at[operands.sums]));
  }
  if (gated) {
    kernels.push_back(join_sums_kernel(stream, spec.x.c, roles.at(Role::dbeta),
                                       roles.at(Role::dgamma), roles.at(Role::inverse_deviation),
                                       at[operands.sums]));
  }
  return in_sequence(std::move(kernels));
}

}  // namespace

ConvSpec ConvSpec::of(const Graph& graph, const op::Convolution& conv) {
  constexpr std::array plain{Pattern::forward, Pattern::data_gradient, Pattern::weight_gradient};
  return {plain.at(static_cast<std::size_t>(conv.direction)),
          graph.precision(),
          conv.window,
          conv.groups,
          graph[conv.x].shape,
          graph[conv.w].shape,
          graph[conv.y].shape};
}

ConvSpec ConvSpec::as(Pattern other) const {
  ConvSpec spec = *this;
  spec.pattern = other;
  return spec;
}

op::ConvDirection ConvSpec::direction() const {
  if (pattern == Pattern::forward || with_sums()) return op::ConvDirection::forward;
  return pattern == Pattern::data_gradient || pattern == Pattern::gated_data_gradient
             ? op::ConvDirection::data_gradient
             : op::ConvDirection::weight_gradient;
}

bool ConvSpec::normed() const {
  return pattern == Pattern::normed_forward_with_sums || pattern == Pattern::normed_weight_gradient;
}

bool ConvSpec::with_sums() const {
  return pattern == Pattern::forward_with_sums || pattern == Pattern::normed_forward_with_sums;
}

std::map<Role, Tensor> ConvSpec::tensors() const {
  using enum Role;
  std::map<Role, Tensor> all;
  const auto add = [&](std::initializer_list<Role> roles, Shape shape, DType type) {
    for (const Role role : roles) all[role] = {shape, type, {}, 0};
  };
  const DType type = activation_type(precision);
  add({Role::x}, this->x, type);
  add({Role::w}, this->w, type);
  add({Role::y}, this->y, type);
  if (normed()) add({scale, shift}, vector_shape(this->x.c), type);
  if (with_sums()) add({sum, square_sum}, vector_shape(this->y.c), DType::f32);
  if (pattern == Pattern::gated_data_gradient) {
    add({norm_input}, this->x, type);
    add({mean, inverse_deviation, gamma, beta, dgamma, dbeta, unused_a, unused_b, unused_c},
        vector_shape(this->x.c), DType::f32);
  }
  return all;
}

std::vector<Role> ConvSpec::results() const {
  if (with_sums()) return {Role::y, Role::sum, Role::square_sum};
  if (pattern == Pattern::gated_data_gradient) return {Role::x, Role::dgamma, Role::dbeta};
  return {std::array{Role::y, Role::x, Role::w}.at(static_cast<std::size_t>(direction()))};
}

// cuDNN's fast engines may need a copy of both activations. However, a batch fits only if there is
// room for the whole limit, so the limit is capped for networks such as VGG, where one layer holds
// most of the activations.
Index ConvSpec::workspace_limit(Index gpu_bytes) const {
  const Index operands = (x.elements() + y.elements()) * size_of(activation_type(precision));
  return std::clamp(2 * operands, Index{128} << 20, std::max(gpu_bytes / 12, Index{1} << 30));
}

bool ConvSpec::is_large() const {
  // ResNet-50's smallest convolution has 13 million multiply-adds an image, and its head 2 million.
  const Index per_image = y.h * y.w * w.elements();
  return per_image >= 5'000'000 && per_image * y.n >= 100'000'000;
}

std::string EngineTraits::weakness(Precision precision) const {
  if (fallback) return "only cuDNN's fallback engine takes it";
  return tensor_cores || precision == Precision::fp32 ? "" : "no plan for it uses tensor cores";
}

std::string ConvSpec::key() const {
  constexpr std::array names{"forward",
                             "data_gradient",
                             "weight_gradient",
                             "forward_with_sums",
                             "normed_forward_with_sums",
                             "normed_weight_gradient",
                             "gated_data_gradient"};
  const auto axis = [](const Axis& along) {
    return fmt::format("{}/{}+{}+{}", along.kernel, along.stride, along.pad_before,
                       along.pad_after);
  };
  return fmt::format("{} {} {}x{} to {}, window {} by {}, groups {}",
                     names.at(static_cast<std::size_t>(pattern)), name_of(precision), x.n,
                     describe_image_shape(x), y.c, axis(window.vertical), axis(window.horizontal),
                     groups);
}

Launch conv_launch(Stream stream, const ConvSpec& spec, const ConvPlan& plan,
                   const ConvOperands& operands) {
  constexpr Index alignment = 256;
  Launch launch;
  launch.implementation = plan.name;
  launch.weakness = plan.weakness;
  launch.kernel_count = 1 + adapter_count(spec);
  launch.scratch_bytes = round_up(plan.workspace_bytes, alignment);
  std::map<Role, Index> offsets;
  for (const auto& [role, tensor] : spec.tensors()) {
    if (is_direct(spec, role)) continue;
    offsets[role] = launch.scratch_bytes;
    launch.scratch_bytes += round_up(tensor.bytes(), alignment);
  }
  launch.bind = [=](const Addresses& at, std::byte* scratch) {
    ConvAddresses roles;
    for (const auto& [role, offset] : offsets) roles[role] = scratch + offset;
    point_at_graph(spec, operands, at, roles);
    const Kernel convolve = plan.bind(roles, scratch);
    // A plan loads its code on first use, which must not happen while a graph is being captured.
    convolve();
    return with_adapters(stream, spec, operands, at, roles, convolve);
  };
  return launch;
}

}  // namespace residua::cuda
