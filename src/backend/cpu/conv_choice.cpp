#include "backend/cpu/conv_choice.h"

#include "backend/cpu/product.h"
#include "backend/onednn.h"

namespace residua::cpu {
namespace {

bool has_amx_for(DType type) {
  const InstructionSets sets = onednn_instruction_sets();
  return (type == DType::bf16 && sets.amx_bf16) || (type == DType::f16 && sets.amx_fp16);
}

/// Tells whether this is a large linear layer, for which repacking the filter at every step would
/// take longer than the arithmetic.
bool suits_sgemm(const ConvProblem& problem) {
  return problem.type == DType::f32 && problem.groups == 1 && problem.window == Window{} &&
         problem.x.h * problem.x.w == 1 && problem.cache == nullptr &&
         problem.w.elements() >= 100'000;
}

PreparedConvolution as_sgemm(const ConvProblem& problem) {
  const auto bind = [direction = problem.direction, rows = problem.x.n, inputs = problem.x.c,
                     outputs = problem.y.c](const ConvBuffers& at) -> Kernel {
    return [=, x = reinterpret_cast<float*>(at.x), w = reinterpret_cast<float*>(at.w),
            y = reinterpret_cast<float*>(at.y)] {
      if (direction == op::ConvDirection::forward) {
        multiply({rows, outputs, inputs}, {x, inputs, false}, {w, inputs, true}, false, y, outputs);
      } else if (direction == op::ConvDirection::data_gradient) {
        multiply({rows, inputs, outputs}, {y, outputs, false}, {w, inputs, false}, false, x,
                 inputs);
      } else {
        multiply({outputs, inputs, rows}, {y, outputs, true}, {x, inputs, false}, false, w, inputs);
      }
    };
  };
  return {"sgemm", 0, bind};
}

}  // namespace

ConvProblem ConvChooser::problem_of(const Graph& graph, const op::Convolution& op) const {
  ConvProblem problem{op.direction,
                      op.window,
                      op.groups,
                      graph[op.x].shape,
                      graph[op.w].shape,
                      graph[op.y].shape,
                      activation_type(graph.precision())};
  if (graph.has_constant_filters()) problem.cache = &filters;
  // A window that covers its input is a 1x1 convolution of one long pixel, which has better
  // kernels.
  if (problem.window == Window{{.kernel = problem.x.h}, {.kernel = problem.x.w}} &&
      problem.groups == 1) {
    problem.window = {};
    problem.x = {problem.x.n, 1, 1, problem.x.h * problem.x.w * problem.x.c};
    problem.w = {problem.w.n, 1, 1, problem.x.c};
  }
  return problem;
}

Method method_for(const ConvProblem& problem) {
  if (!has_wide_x86_vectors() || std::max(problem.x.c, problem.y.c) > most_row_channels)
    return Method::onednn;
  if (problem.groups != 1) return suits_grouped(problem) ? Method::grouped : Method::onednn;
  // AMX multiplies many times as fast as the vector units, and only oneDNN uses it.
  if (has_amx_for(problem.type) || suits_sgemm(problem)) return Method::onednn;
  if (suits_winograd(problem)) return Method::winograd;
  if (suits_strips(problem)) return Method::strips;
  return suits_direct(problem) ? Method::direct : Method::onednn;
}

std::optional<PreparedConvolution> library_convolution(const ConvProblem& problem) {
  return suits_sgemm(problem) ? as_sgemm(problem) : prepare_onednn_convolution(problem);
}

OwnConvolution own_convolution(const ConvProblem& problem, Method method, bool both_gradients) {
  if (method == Method::strips) return strip_convolution(problem);
  if (method == Method::grouped) return grouped_convolution(problem, both_gradients);
  return method == Method::winograd ? winograd_convolution(problem, both_gradients)
                                    : direct_convolution(problem, both_gradients);
}

}  // namespace residua::cpu
