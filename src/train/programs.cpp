#include "train/programs.h"

#include "backend/memory_plan.h"
#include "base/error.h"
#include "base/text.h"
#include "data/loader.h"
#include "graph/backward.h"
#include "optim/kfac_graph.h"

namespace residua {
namespace {

/// The largest batch up to `most` for which `fits` holds, or 0. It must hold for all smaller ones.
template <class Fits>
Index largest_batch(Index most, const Fits& fits) {
  Index known = 0;
  // Batch norm may need two images, so one alone is never tried in passing.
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

void append_training(Graph& graph, const Network& network, const ProgramSpec& spec,
                     const ForwardPass& forward, const KfacPlan* gathering) {
  GradientExchange exchange(graph, network, spec.sharing);
  append_backward(graph, network, forward,
                  {[&](int variable) { exchange.finished(variable); },
                   [&](int weight, TensorId x, TensorId dy) {
                     const KfacLayer* layer =
                         gathering == nullptr ? nullptr : gathering->layer_with(weight);
                     if (layer != nullptr) append_factors(graph, *gathering, *layer, x, dy);
                   }});
  exchange.complete();
  if (gathering != nullptr)
    append_factor_averaging(graph, *gathering, append_overflow_check(graph, network));
}

/// A solver works on several copies of a factor. The host holds all that it is to solve, and a
/// device its solver's code.
Index solver_bytes(const Backend& backend, const KfacPlan& plan) {
  const Index copies = 5 * plan.largest_side() * plan.largest_side() * size_of(DType::f32);
  return copies + (backend.shares_host_memory() ? plan.factor_buffer_size * size_of(DType::f32)
                                                : Index{512} << 20);
}

}  // namespace

Index bytes_needed(Backend& backend, const Network& network, const ProgramSpec& spec,
                   Index available_bytes) {
  const std::vector<Graph> graphs = build_graphs(network, spec);
  // Beside the plan: generated code, the loaders' batches, and the weights while saved or as
  // packed for inference.
  Index overhead = Index{128} << 20;
  if (const auto plan = spec.kfac_plan(network)) overhead += solver_bytes(backend, *plan);
  if (backend.shares_host_memory()) {
    overhead +=
        std::ssize(spec.passes) * Loader::ring_size * spec.batch_size * network.image().elements() +
        (spec.trains() ? 1 : 3) * network.parameter_buffer_size() * size_of(DType::f32);
  }
  const Index at_least = plan_memory_without_scratch(graphs).total_bytes() + overhead;
  if (at_least > available_bytes) return at_least;
  return plan_memory(backend, graphs).total_bytes() + overhead;
}

std::vector<Pass> ProgramSpec::all_passes() const {
  std::vector<Pass> all = passes;
  if (trains() && sharing.batches_per_update > 1) all.push_back(Pass::accumulation);
  if (trains() && update.kfac) all.insert(all.end(), {Pass::factoring, Pass::update});
  return all;
}

std::optional<KfacPlan> ProgramSpec::kfac_plan(const Network& network) const {
  if (!trains() || !update.kfac) return std::nullopt;
  return KfacPlan(network, *update.kfac, sharing);
}

std::vector<Graph> build_graphs(const Network& network, const ProgramSpec& spec) {
  const std::optional<KfacPlan> plan = spec.kfac_plan(network);
  const KfacPlan* kfac = plan ? &*plan : nullptr;
  const ForwardOptions options{spec.statistics, spec.sharing.norm_ranks(),
                               spec.trains() && spec.update.average_decay};
  std::vector<Graph> graphs;
  for (const Pass pass : spec.all_passes()) {
    Graph& graph = graphs.emplace_back(spec.precision, !spec.trains());
    ForwardPass forward;
    if (pass != Pass::update)
      forward = append_forward(graph, network, spec.batch_size, pass, options);
    if (pass == Pass::accumulation) {
      append_backward(graph, network, forward);
      append_accumulation(graph, network);
    } else if (pass == Pass::training || pass == Pass::factoring) {
      append_training(graph, network, spec, forward, pass == Pass::factoring ? kfac : nullptr);
    }
    if (pass == Pass::training || pass == Pass::update)
      append_update(graph, network, spec.update, kfac);
  }
  return graphs;
}

Index largest_batch_that_fits(Backend& backend, const Network& network, ProgramSpec spec,
                              Index most, Index available_bytes) {
  // With a margin, because free memory drifts before the batch is tried.
  const Index room = available_bytes - available_bytes / 100;
  return largest_batch(most, [&](Index batch_size) {
    spec.batch_size = batch_size;
    return bytes_needed(backend, network, spec, available_bytes) <= room;
  });
}

void check_fits(Backend& backend, const Network& network, const ProgramSpec& spec,
                Index available_bytes) {
  const Index needed = bytes_needed(backend, network, spec, available_bytes);
  if (needed <= available_bytes) return;
  const Index largest =
      largest_batch_that_fits(backend, network, spec, spec.batch_size - 1, available_bytes);
  fail_usage("--batch-size {}: needs {}, but {} is available. {}", spec.batch_size,
             format_bytes(needed), format_bytes(available_bytes),
             largest > 0 ? fmt::format("The largest batch that fits is {}.", largest)
                         : "Lower --image-size, or choose a smaller --model.");
}

}  // namespace residua
