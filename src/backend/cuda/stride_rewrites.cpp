// Turns two kinds of strided convolution into ones of stride 1, which suit cuDNN's engines better.
// The tensors of the other form live only in the launch's scratch.
#include "backend/audit/check.h"
#include "backend/cuda/rewrites.h"

namespace residua::cuda {
namespace {

/// Finds the op::NormalizePixels that only this site's convolutions read.
std::optional<std::size_t> normalization_before(const Uses& uses, const ConvolutionSite& site,
                                                const op::Convolution& conv) {
  const std::optional<std::size_t> writer = uses.writer(conv.x);
  if (!writer || uses.get<op::NormalizePixels>(*writer) == nullptr) return std::nullopt;
  return uses.readers(conv.x).size() == (site.weight_gradient ? 2U : 1U) ? writer : std::nullopt;
}

ConvSpec spec_in_squares(const Graph& graph, const op::Convolution& conv) {
  const SpaceToDepth squares = space_to_depth(graph, conv);
  ConvSpec spec = ConvSpec::of(graph, conv);
  spec.window = squares.window;
  spec.x = squares.x;
  spec.w = squares.w;
  return spec;
}

Adapter writing_squares(const KernelLowering& on, const op::NormalizePixels& normalize,
                        const op::Convolution& conv) {
  return {[=](const Addresses& at, const ConvAddresses& roles, std::byte*) {
    const bool reads_filter = conv.direction == op::ConvDirection::forward;
    return space_to_depth_kernel(on, at, normalize, conv, roles.at(Role::x),
                                 reads_filter ? roles.at(Role::w) : nullptr);
  }};
}

/// The launch normalises the batch again, so that the forward pass's squares need not be kept.
std::optional<FusedLaunch> weight_gradient_in_squares(const RewriteContext& context,
                                                      std::size_t position,
                                                      const op::NormalizePixels& normalize) {
  const auto& conv = context.plan.at<op::Convolution>(position);
  const Adapter reading_squares{
      [on = context.on, conv](const Addresses& at, const ConvAddresses& roles, std::byte*) {
        return depth_to_space_kernel(on, at, conv, roles.at(Role::w));
      }};
  const Region region{{position}};
  const std::optional<Launch> launch =
      context.convolution(region, spec_in_squares(context.on.graph, conv), {{Role::y, {conv.y}}},
                          writing_squares(context.on, normalize, conv), reading_squares);
  if (!launch) return std::nullopt;
  return FusedLaunch{region, with_operations({normalize, conv}, *launch, {conv.x})};
}

}  // namespace

Rewrites stem_rewrites(const RewriteContext& context, const ConvolutionSite& site) {
  const Graph& graph = context.on.graph;
  const auto& conv = context.plan.at<op::Convolution>(*site.forward);
  const auto input = normalization_before(context.plan.regions().uses(), site, conv);
  if (!input || conv.groups != 1 || conv.window.vertical.stride != 2 ||
      conv.window.horizontal.stride != 2 || size_of(graph[conv.x].type) != 2)
    return {};
  const auto& normalize = context.plan.at<op::NormalizePixels>(*input);
  // The squares are written from bytes, and have no room for more than four channels.
  if (graph[normalize.pixels].type != DType::u8) return {};
  std::vector<FusedLaunch> backward;
  if (site.weight_gradient) {
    const auto launch = weight_gradient_in_squares(context, *site.weight_gradient, normalize);
    if (!launch) return {};
    backward.push_back(*launch);
  }

  Rewrites rewrites;
  const auto add = [&](std::vector<Fusion> kinds, const FusedLaunch& forward) {
    rewrites.push_back({std::move(kinds), backward});
    rewrites.back().launches.push_back(forward);
  };
  ForwardFusion forward{{.core = {*site.forward}, .before = {*input}},
                        {normalize, conv},
                        {conv.x},
                        spec_in_squares(graph, conv),
                        {{Role::y, {conv.y}}},
                        writing_squares(context.on, normalize, conv)};
  if (const auto launch =
          context.convolution(forward.region, forward.spec, forward.places, forward.before)) {
    add({Fusion::stem},
        {forward.region, with_operations(forward.operations, *launch, forward.unstored)});
  }
  forward.spec.pattern = Pattern::forward_with_sums;
  if (const auto launch = with_moments(context, site, forward))
    add({Fusion::sums, Fusion::stem}, *launch);
  return rewrites;
}

Rewrites stride_rewrites(const RewriteContext& context, const ConvolutionSite& site) {
  if (!site.gate) return {};
  const Graph& graph = context.on.graph;
  const auto& conv = context.plan.at<op::Convolution>(*site.data_gradient);
  const Index stride = conv.window.vertical.stride;
  // The convolution waits for the gate, whose other gradient comes through the residual branch.
  const Region region{.core = {*site.data_gradient},
                      .after = site.gate,
                      .waits = true,
                      .following = context.plan.regions().region_of(*site.gate).following};
  if (stride == 1 || conv.window != square_window(1, stride, 0) || !context.plan.allows(region))
    return {};
  std::vector<Gate> gates = context.plan.gates_at(*site.gate);
  op::GateGradient& gate = gates.front().op;
  if (!gate.other_dy || !is_join_gate(graph, gate)) return {};
  if (gate.dy == conv.x) std::swap(gate.dy, gate.other_dy);

  const Launch gating = join_gate_launch(context.on, gates, stride);
  const Adapter after{
      [gating, dx = conv.x](const Addresses& at, const ConvAddresses& roles, std::byte* scratch) {
        return gating.bind(at.with(dx, roles.at(Role::x)), scratch);
      },
      gating.kernel_count, gating.scratch_bytes};
  ConvSpec spec = ConvSpec::of(graph, conv);
  spec.window = {};
  spec.x = spec.y.with_channels(spec.x.c);
  std::optional<Launch> launch =
      context.convolution(region, spec, {{Role::w, {conv.w}}, {Role::y, {conv.y}}}, {}, after);
  if (!launch) return {};
  // The audit sees the convolution only through the gate, which must allow for its rounded inputs.
  if (graph.precision() == Precision::tf32) launch->tolerance = tf32_tolerance;
  std::vector<Op> operations = operations_of(gates);
  operations.insert(operations.begin(), conv);
  return {{{Fusion::stride}, {{region, in_place(with_operations(operations, *launch, {conv.x}))}}}};
}

}  // namespace residua::cuda
