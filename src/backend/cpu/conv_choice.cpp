#include "backend/cpu/conv_choice.h"

#include <fmt/format.h>

#include <cstring>

#include "backend/cpu/product.h"
#include "backend/onednn.h"
#include "backend/tuner.h"
#include "base/parallel.h"
#include "base/stopwatch.h"

namespace residua::cpu {
namespace {

Method method_by_rule(const ConvProblem& problem) {
  if (problem.type != DType::f32 || !has_wide_x86_vectors()) return Method::onednn;
  if (problem.groups != 1) return suits_depthwise(problem) ? Method::depthwise : Method::onednn;
  if (suits_winograd(problem)) return Method::winograd;
  if (suits_strips(problem)) return Method::strips;
  return suits_direct(problem) ? Method::direct : Method::onednn;
}

PreparedConvolution with_nothing_fused(const ConvProblem& problem, const OwnConvolution& own) {
  const auto bind = [problem, bind_streams = own.bind](const ConvBuffers& at) {
    const auto floats = [](std::byte* bytes) { return reinterpret_cast<float*>(bytes); };
    const bool is_forward = problem.direction == op::ConvDirection::forward;
    return bind_streams(
        {{problem.x.c, floats(at.x)},
         {problem.y.c, floats(at.y)},
         is_forward ? RowSink{problem.y.c, floats(at.y)} : RowSink{problem.x.c, floats(at.x)},
         floats(at.w),
         floats(at.w),
         at.scratch});
  };
  return {own.implementation, own.scratch_bytes, bind, own.tolerance};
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

/// Times both kernels. oneDNN's must win by a margin, which is wider in training, because there
/// ours also does the neighbouring operations nearly for free.
bool onednn_is_clearly_faster(Backend& backend, const ConvProblem& problem, Method ours) {
  // Only a run that never trains caches its packed filters.
  const bool trains = problem.cache == nullptr;
  const double margin = trains ? 1.35 : 1.1;
  constexpr int max_rounds = 5;
  const auto theirs = prepare_onednn_convolution(problem);
  if (!theirs) return false;
  const PreparedConvolution own = with_nothing_fused(problem, own_convolution(problem, ours));
  std::vector<DeviceMemory> memory;
  const auto filled = [&](Index bytes) {
    std::byte* start = memory.emplace_back(backend.allocate(bytes)).get();
    // These bytes make each float about 0.01.
    parallel_for(bytes, [&](Range range) { std::memset(start + range.begin, 0x3c, range.size()); });
    return start;
  };
  const auto tensor = [&](Shape shape) { return filled(shape.elements() * size_of(DType::f32)); };
  const ConvBuffers at{tensor(problem.x), tensor(problem.w), tensor(problem.y),
                       filled(std::max(own.scratch_bytes, theirs->scratch_bytes))};
  const auto timing = [](const Kernel& kernel) {
    return [kernel] {
      const Stopwatch clock;
      kernel();
      return std::optional(clock.seconds());
    };
  };
  const std::array<Contender, 2> contenders{
      {{timing(own.bind(at))}, {.time = timing(theirs->bind(at)), .handicap = margin}}};
  return fastest_correct(contenders, max_rounds) == 1;
}

/// The text is a key in the autotune cache and in checkpoints, so it must not change.
std::string autotune_key(const ConvProblem& problem) {
  const Shape x = problem.x;
  const auto [down, across] = problem.window;
  return fmt::format("convolution {} of {}x{}x{}x{} to {}x{}x{} by {}x{}/{} on {} threads{}",
                     static_cast<int>(problem.direction), x.n, x.h, x.w, x.c, problem.y.h,
                     problem.y.w, problem.y.c, down.kernel, across.kernel, down.stride,
                     thread_count(), problem.cache != nullptr ? ", packed once" : "");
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
  if (graph.has_constant_filters() && problem.type == DType::f32) problem.cache = &filters;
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

Method ConvChooser::method_for(const ConvProblem& problem) const {
  // With fewer multiply-adds for each thread than this, a timing is mostly noise.
  constexpr Index min_timed_work = 20'000'000;
  const Method ours = method_by_rule(problem);
  // A depthwise layer is bound by memory, so what it fuses matters more than its own time.
  if (ours == Method::onednn || ours == Method::depthwise || contest == Contest::ours_wins ||
      problem.y.rows() * problem.w.elements() < min_timed_work * thread_count())
    return ours;
  if (contest == Contest::onednn_wins) return Method::onednn;
  const std::string answer = backend.autotuned(autotune_key(problem), [&] {
    return onednn_is_clearly_faster(backend, problem, ours) ? "oneDNN" : "ours";
  });
  return answer == "oneDNN" ? Method::onednn : ours;
}

std::optional<PreparedConvolution> ConvChooser::prepare(const ConvProblem& problem) const {
  const Method ours = method_by_rule(problem);
  if (method_for(problem) == Method::onednn) {
    auto theirs = suits_sgemm(problem) ? as_sgemm(problem) : prepare_onednn_convolution(problem);
    if (theirs || ours == Method::onednn) return theirs;
  }
  return with_nothing_fused(problem, own_convolution(problem, ours));
}

OwnConvolution own_convolution(const ConvProblem& problem, Method method, bool both_gradients) {
  if (method == Method::strips) return strip_convolution(problem);
  if (method == Method::depthwise) return depthwise_convolution(problem, both_gradients);
  return method == Method::winograd ? winograd_convolution(problem, both_gradients)
                                    : direct_convolution(problem, both_gradients);
}

}  // namespace residua::cpu
