#include "graph/describe.h"

#include <fmt/format.h>

#include "base/overloaded.h"

namespace residua {
namespace {

std::string describe_window(const Window& window) {
  const auto [vertical, horizontal] = window;
  std::string text = fmt::format("{}x{}", vertical.kernel, horizontal.kernel);
  if (vertical.stride != horizontal.stride) {
    text += fmt::format("/{}x{}", vertical.stride, horizontal.stride);
  } else if (vertical.stride > 1) {
    text += fmt::format("/{}", vertical.stride);
  }
  const auto centered = [](const Axis& axis) {
    return axis.pad_before == axis.kernel / 2 && axis.pad_after == axis.pad_before;
  };
  if (centered(vertical) && centered(horizontal)) return text;
  return fmt::format("{} pad {},{},{},{}", text, vertical.pad_before, vertical.pad_after,
                     horizontal.pad_before, horizontal.pad_after);
}

std::string describe_convolution(const Graph& graph, const op::Convolution& conv) {
  constexpr std::array directions{"conv_forward", "conv_data_gradient", "conv_weight_gradient"};
  return fmt::format("{} {} {} to {}{}", directions.at(static_cast<std::size_t>(conv.direction)),
                     describe_window(conv.window), describe_image_shape(graph[conv.x].shape),
                     graph[conv.y].shape.c,
                     conv.groups > 1 ? fmt::format(" in {} groups", conv.groups) : "");
}

/// Returns " name" if an optional operand or a flag is present, else nothing.
template <class Present>
std::string part(const Present& present, std::string_view name) {
  return present ? fmt::format(" {}", name) : "";
}

std::string part(Nonlinearity function) {
  return part(function != Nonlinearity::none, name_of(function));
}

std::string describe_rule(const op::UpdateRule& rule) {
  constexpr std::array kinds{" momentum", " rmsprop", " adam"};
  return kinds.at(static_cast<std::size_t>(rule.kind)) + part(rule.nesterov, "nesterov") +
         part(rule.rate_in_momentum, "rate inside") + part(rule.decoupled_decay, "decoupled") +
         part(rule.clip_value > 0, "clipped");
}

std::string describe_parts(const Graph& graph, const Op& operation) {
  const auto channels = [&](TensorId id) { return graph[id].shape.c; };
  return std::visit(
      Overloaded{[](const op::NormCoefficients& op) { return part(!op.sums, "running"); },
                 [](const op::Activate& op) {
                   return part(op.norm, "norm") + part(op.scale, "scale") + part(op.bias, "bias") +
                          part(op.residual, "add") + part(op.residual_norm, "norm") +
                          part(op.function) + part(op.mask, "mask");
                 },
                 [](const op::GateGradient& op) {
                   return part(op.other_dy, "add") + part(op.mask, "mask") +
                          part(op.scale, "scale") + part(op.bias, "bias") + part(op.function) +
                          part(op.gated, "store") + part(op.sums, "sums");
                 },
                 [](const op::LayerNorm& op) { return part(op.inverse_deviation, "deviation"); },
                 [&](const op::MultiplyAdd& op) {
                   const auto input = [&](TensorId id, std::string_view role) {
                     return part(id, role) +
                            part(id && graph[id].shape != graph[op.y].shape, "broadcast");
                   };
                   return input(op.x, "of") + input(op.factor, "times") + input(op.addend, "plus");
                 },
                 [](const op::ImageSum& op) { return part(op.factor, "of products"); },
                 [](const op::ChannelSum& op) { return part(op.factor, "of products"); },
                 [](const op::Dropout& op) { return part(op.rule.whole_images, "of images"); },
                 [&](const op::Concatenate& op) {
                   std::string text;
                   for (const TensorId id : op.parts) text += fmt::format(" {}", channels(id));
                   return text + " to";
                 },
                 [&](const op::Slice& op) {
                   return fmt::format(" {} from {} of", channels(op.y), op.first_channel);
                 },
                 [](const op::AveragePool& op) { return " " + describe_window(op.window); },
                 [](const op::AveragePoolGradient& op) { return " " + describe_window(op.window); },
                 [](const op::NormDataGradient& op) { return part(op.mask, "mask"); },
                 [](const op::MaxPool& op) {
                   return " " + describe_window(op.window) + part(op.argmax, "argmax");
                 },
                 [](const op::MaxPoolGradient& op) { return " " + describe_window(op.window); },
                 [](const op::SoftmaxCrossEntropy& op) { return part(op.loss_scale, "scaled"); },
                 [](const op::ElementLoss& op) {
                   return (op.loss == Loss::squared_error ? " squared" : " sigmoid") +
                          part(op.loss_scale, "scaled");
                 },
                 [](const op::Accumulate& op) { return part(op.release, "release"); },
                 [](const op::PlanUpdate& op) {
                   return part(op.loss_scale, "scaled") + part(op.rule.clip_norm > 0, "clipped") +
                          part(op.rule.trust > 0, "lars") + part(op.gradient_dots, "kfac") +
                          part(op.updates, "adam");
                 },
                 [](const op::ApplyUpdate& op) {
                   return describe_rule(op.rule) + part(op.preconditioned, "kfac");
                 },
                 [](const op::Gram& op) {
                   return " " + describe_window(op.window) + part(op.ones, "ones");
                 },
                 [](const op::MatrixProduct& op) {
                   return part(op.addend, "add") + part(op.factors, "times");
                 },
                 [](const auto&) { return std::string(); }},
      operation);
}

}  // namespace

std::string describe(const Graph& graph, const Op& operation) {
  if (const auto* conv = std::get_if<op::Convolution>(&operation)) {
    return describe_convolution(graph, *conv);
  }
  if (const auto* product = std::get_if<op::MatrixProduct>(&operation)) {
    const auto table = [&](TensorId id, bool transposed) {
      return fmt::format("{}x{}{}", graph[id].shape.w, graph[id].shape.c, transposed ? "'" : "");
    };
    return fmt::format("{}{} {} by {}", op::MatrixProduct::name, describe_parts(graph, operation),
                       table(product->a, product->transpose_a),
                       table(product->b, product->transpose_b));
  }
  const Shape shape = graph[main_operand(operation)].shape;
  const bool per_channel = shape.n == 1 && shape.h == 1;
  return fmt::format("{}{} {}", name_of(operation), describe_parts(graph, operation),
                     per_channel ? std::to_string(shape.c) : describe_image_shape(shape));
}

double flops_of(const Graph& graph, const Op& operation) {
  const auto* conv = std::get_if<op::Convolution>(&operation);
  if (conv == nullptr) return 0;
  return 2.0 * static_cast<double>(graph[conv->y].shape.rows()) *
         static_cast<double>(graph[conv->w].shape.elements());
}

double flops_of(const Graph& graph) {
  double flops = 0;
  for (const Op& operation : graph.ops()) flops += flops_of(graph, operation);
  return flops;
}

}  // namespace residua
