#include "backend/cuda/conv_launch.h"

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
    kernels.push_back(
        narrow_kernel(stream, type, spec.w.elements(), at[operands.w], roles.at(Role::w)));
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
    kernels.push_back(
        widen_kernel(stream, type, spec.w.elements(), roles.at(Role::w), at[operands.w]));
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
