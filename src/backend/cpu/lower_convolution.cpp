#include "backend/convolution.h"
#include "backend/cpu/fusion.h"
#include "backend/cpu/lowering.h"
#include "base/error.h"
#include "graph/describe.h"

namespace residua::cpu {
namespace {

void convert_all(DType from_type, const void* from, DType to_type, void* to, Index count) {
  parallel_for(count, [&](Range range) { convert(from_type, from, to_type, to, range); });
}

/// Runs a convolution on 16-bit tensors with an fp32 kernel, for processors without 16-bit
/// instructions. The operands are widened into scratch. The filter is first rounded to 16 bits, as
/// op::Convolution demands.
Launch emulate_in_fp32(const PreparedConvolution& wide, const ConvProblem& problem,
                       const op::Convolution& op, DType narrow) {
  const auto fp32_bytes = [](Shape shape) {
    return round_up(shape.elements() * size_of(DType::f32), 256);
  };
  const Index x_at = round_up(wide.scratch_bytes, 256);
  const Index y_at = x_at + fp32_bytes(problem.x);
  const Index w_at = y_at + fp32_bytes(problem.y);
  const Index rounded_at = w_at + fp32_bytes(problem.w);

  Launch launch;
  launch.implementation = wide.implementation + " in fp32";
  launch.scratch_bytes = rounded_at + fp32_bytes(problem.w);
  launch.bind = [=](const Addresses& at, std::byte* scratch) -> Kernel {
    using enum op::ConvDirection;
    const ConvBuffers stored{at[op.x], at[op.w], at[op.y], nullptr};
    const ConvBuffers widened{scratch + x_at,
                              op.direction == weight_gradient ? stored.w : scratch + w_at,
                              scratch + y_at, scratch};
    return CallsOnednn{[=, convolve = wide.bind(widened)] {
      constexpr DType f32 = DType::f32;
      const Index x_count = problem.x.elements();
      const Index y_count = problem.y.elements();
      if (op.direction != data_gradient) convert_all(narrow, stored.x, f32, widened.x, x_count);
      if (op.direction != forward) convert_all(narrow, stored.y, f32, widened.y, y_count);
      if (op.direction != weight_gradient) {
        convert_all(f32, stored.w, narrow, scratch + rounded_at, problem.w.elements());
        convert_all(narrow, scratch + rounded_at, f32, widened.w, problem.w.elements());
      }
      convolve();
      if (op.direction == forward) convert_all(f32, widened.y, narrow, stored.y, y_count);
      if (op.direction == data_gradient) convert_all(f32, widened.x, narrow, stored.x, x_count);
    }};
  };
  return launch;
}

}  // namespace

Launch Lowering::operator()(const op::Convolution& op) const {
  ConvProblem problem = chooser.problem_of(graph, op);
  if (method_for(problem) != Method::onednn)
    return convolution_launch(graph, chooser, {{op}}, operands_of(op));
  if (const auto native = library_convolution(problem)) {
    Launch launch;
    launch.implementation = native->implementation;
    launch.scratch_bytes = native->scratch_bytes;
    launch.bind = [op, bind = native->bind](const Addresses& at, std::byte* scratch) -> Kernel {
      return CallsOnednn{bind({at[op.x], at[op.w], at[op.y], scratch})};
    };
    return launch;
  }
  problem.type = DType::f32;
  // The cache knows a filter by its address, and this one is rounded into the scratch.
  problem.cache = nullptr;
  const auto wide = library_convolution(problem);
  if (!wide) {
    fail("oneDNN has no kernel for {}.", describe(graph, op),
         Remedy("Try a smaller --batch-size."));
  }
  return emulate_in_fp32(*wide, problem, op, activations());
}

}  // namespace residua::cpu
