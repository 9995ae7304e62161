#include "engine/programs.h"

#include "backend/memory_plan.h"
#include "base/error.h"
#include "base/text.h"
#include "data/loader.h"
#include "graph/backward.h"

namespace residua {
namespace {

/// Bisects for the largest batch up to `most` that `fits`, or returns 0. Every smaller batch must
/// fit too.
template <class Fits>
Index largest_batch(Index most, const Fits& fits) {
  Index known = 0;
  // Batch norm may refuse a single image, so the search starts at two.
  if (most < 2 || !fits(2)) return known;
  for (known = 2; known < most;) {
    const Index middle = known + divide_up(most - known, 2);
    if (fits(middle)) {
      known = middle;
    } else {
      most = middle - 1;
    }
  }
  return known;
}

/// Appends the backward pass with its all-reduces. An `observer` also gathers its curvature.
void append_gradients(Graph& graph, const Network& network, const ProgramSpec& spec,
                      const ForwardPass& forward, const Optimizer* observer) {
  GradientExchange exchange(graph, network, spec.parallel);
  append_backward(graph, network, forward,
                  {[&](int variable) { exchange.finished(variable); },
                   [&](int weight, TensorId x, TensorId dy) {
                     if (observer != nullptr)
                       observer->append_layer_curvature(graph, weight, x, dy);
                   }});
  exchange.complete();
  if (observer != nullptr) observer->finish_curvature(graph);
}

}  // namespace

Index bytes_beside_plan(const Backend& backend, const Network& network, const ProgramSpec& spec) {
  // The memory plan leaves out generated code, the loaders' batches, and the copies of the weights
  // that are made for saving or packed for inference.
  Index overhead = Index{128} << 20;
  if (const auto optimizer = spec.optimizer(network))
    overhead += optimizer->workspace_bytes(backend.shares_host_memory());
  if (backend.shares_host_memory()) {
    overhead +=
        std::ssize(spec.passes) * Loader::ring_size * spec.batch_size * network.image().elements() +
        (spec.trains() ? 1 : 3) * network.parameter_buffer_size() * size_of(DType::f32);
  }
  return overhead;
}

Index bytes_needed(Backend& backend, const Network& network, const ProgramSpec& spec,
                   Index available_bytes) {
  const std::vector<Graph> graphs = build_graphs(network, spec);
  const Index overhead = bytes_beside_plan(backend, network, spec);
  const Index at_least = plan_least_memory(graphs).total_bytes() + overhead;
  if (at_least > available_bytes) return at_least;
  return plan_memory(backend, graphs).total_bytes() + overhead;
}

std::vector<Pass> ProgramSpec::all_passes(const Network& network) const {
  std::vector<Pass> all = passes;
  if (trains() && parallel.batches_per_update > 1) all.push_back(Pass::accumulation);
  if (trains() && optimizer(network)->uses_curvature())
    all.insert(all.end(), {Pass::curvature, Pass::update});
  return all;
}

std::unique_ptr<Optimizer> ProgramSpec::optimizer(const Network& network) const {
  return trains() ? make_optimizer(network, update, parallel) : nullptr;
}

std::vector<Graph> build_graphs(const Network& network, const ProgramSpec& spec) {
  const std::unique_ptr<Optimizer> optimizer = spec.optimizer(network);
  const ForwardOptions options{spec.statistics, spec.parallel.norm_ranks(),
                               spec.trains() && spec.update.average_decay, spec.pixel_type,
                               spec.objective.loss()};
  std::vector<Graph> graphs;
  for (const Pass pass : spec.all_passes(network)) {
    Graph& graph = graphs.emplace_back(spec.precision, /*constant_filters=*/!spec.trains());
    ForwardPass forward;
    if (pass != Pass::update)
      forward = append_forward(graph, network, spec.batch_size, pass, options);
    if (pass == Pass::accumulation) {
      append_backward(graph, network, forward);
      append_accumulation(graph, network);
    } else if (pass == Pass::training || pass == Pass::curvature) {
      append_gradients(graph, network, spec, forward,
                       pass == Pass::curvature ? optimizer.get() : nullptr);
    }
    if (pass == Pass::training || pass == Pass::update) optimizer->append_update(graph);
  }
  return graphs;
}

Index largest_batch_that_fits(Backend& backend, const Network& network, ProgramSpec spec,
                              Index most, Index available_bytes) {
  // A margin of 1% is left, because free memory drifts before the batch is tried.
  const Index room = available_bytes - available_bytes / 100;
  return largest_batch(most, [&](Index batch_size) {
    spec.batch_size = batch_size;
    try {
      return bytes_needed(backend, network, spec, available_bytes) <= room;
    } catch (const Error& error) {
      // A device may refuse a batch for its size alone, before its memory is full.
      if (error.kind() != ErrorKind::usage) throw;
      return false;
    }
  });
}

std::optional<Problem> lack_of_memory(Backend& backend, const Network& network,
                                      const ProgramSpec& spec, Index available_bytes) {
  const Index needed = bytes_needed(backend, network, spec, available_bytes);
  if (needed <= available_bytes) return std::nullopt;
  const Index largest =
      largest_batch_that_fits(backend, network, spec, spec.batch_size - 1, available_bytes);
  return Problem{ErrorKind::usage, for_option("batch-size", spec.batch_size),
                 Wording("needs {}, but {} is available.", format_bytes(needed),
                         format_bytes(available_bytes)),
                 largest > 0 ? Remedy("The largest batch that fits is {}.", largest)
                             : Remedy("Lower --image-size, or choose a smaller --model.")};
}

void check_fits(Backend& backend, const Network& network, const ProgramSpec& spec,
                Index available_bytes) {
  if (const auto problem = lack_of_memory(backend, network, spec, available_bytes))
    raise_problem(*problem);
}

}  // namespace residua
