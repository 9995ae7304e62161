#include "train/kfac.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "comm/world.h"
#include "graph/buffers.h"
#include "train/weights.h"

namespace residua {
namespace {

using Values = std::vector<float>;

constexpr const char* weight_name = "state.kfac_weight";

World& world_of(Engine& engine) { return engine.runtime().backend().world(); }

Values read(Engine& engine, std::string_view buffer, Index at, Index count) {
  Values values(count);
  engine.read(buffer, at, values);
  return values;
}

std::string name_of(const Engine& engine, const KfacLayer& layer, std::string_view what) {
  return fmt::format("state.kfac_{}.{}", what,
                     layer_of(engine.network().variables()[layer.weight]));
}

void add_to_diagonal(SymmetricProblem& factor, double amount) {
  for (Index i = 0; i < factor.side; ++i) {
    factor.matrix[i * (factor.side + 1)] += static_cast<float>(amount);
  }
}

double mean_diagonal(const SymmetricProblem& factor) {
  double sum = 0;
  for (Index i = 0; i < factor.side; ++i) sum += factor.matrix[i * (factor.side + 1)];
  return sum / static_cast<double>(factor.side);
}

class Decomposition {
 public:
  Decomposition(Engine& engine, Index step)
      : engine_(engine),
        plan_(*engine.kfac()),
        step_(step),
        damping_(plan_.kfac.damping_changes.applied_to(plan_.kfac.damping, step)),
        weight_(read(engine, buffer::factors, KfacPlan::weight_at, 1)[0]) {}

  void run() {
    World& world = world_of(engine_);
    const RankGroup workers = world.block(static_cast<int>(plan_.workers));
    // Large factors take minutes on a processor.
    const World::Doing decomposing(world, Activity::unhurried);
    std::vector<SymmetricProblem> factors;
    for (const KfacLayer& layer : plan_.layers) {
      if (layer.owner == world.rank()) pose(layer, factors);
    }
    engine_.runtime().backend().solve(factors);
    auto solved = factors.begin();
    for (const KfacLayer& layer : plan_.layers) {
      if (!layer.bases_at) continue;
      Values bases;
      if (layer.owner == world.rank()) {
        bases = bases_from(layer, std::move(solved[0]), std::move(solved[1]));
        solved += 2;
      }
      bases.resize(plan_.basis_elements(layer));
      world.broadcast(std::as_writable_bytes(std::span(bases)), workers,
                      static_cast<int>(layer.owner % plan_.workers));
      engine_.write(buffer::bases, *layer.bases_at, bases);
    }
  }

 private:
  [[nodiscard]] bool eigen() const { return plan_.kfac.method == KfacMethod::eigen; }
  [[nodiscard]] bool fisher() const { return plan_.kfac.scaling == KfacScaling::sc20; }

  [[nodiscard]] SymmetricProblem factor_at(Index at, Index side) const {
    using Wanted = SymmetricProblem::Wanted;
    SymmetricProblem factor{eigen() ? Wanted::eigenvectors : Wanted::inverse, side,
                            read(engine_, buffer::factors, at, side * side)};
    if (!all_finite(factor.matrix)) {
      fail("training diverged: K-FAC's factors are not finite at step {}. Lower --lr.", step_ + 1);
    }
    // The weight is still zero if every batch so far has overflowed.
    if (fisher() && weight_ > 0) {
      for (float& value : factor.matrix) value /= weight_;
    } else {
      add_to_diagonal(factor, 1 - weight_);
    }
    return factor;
  }

  void pose(const KfacLayer& layer, std::vector<SymmetricProblem>& factors) const {
    SymmetricProblem a = factor_at(layer.factors_at, layer.inputs);
    SymmetricProblem g = factor_at(layer.factors_at + layer.inputs * layer.inputs, layer.outputs);
    if (!eigen()) {
      // Martens and Grosse 2015, section 6.3: the two dampings multiply to the whole.
      double balance = std::sqrt(mean_diagonal(a) / mean_diagonal(g));
      if (!std::isnormal(balance)) balance = 1;
      add_to_diagonal(a, fisher() ? std::sqrt(damping_) * balance : damping_);
      add_to_diagonal(g, fisher() ? std::sqrt(damping_) / balance : damping_);
    }
    factors.push_back(std::move(a));
    factors.push_back(std::move(g));
  }

  [[nodiscard]] Values bases_from(const KfacLayer& layer, SymmetricProblem a,
                                  SymmetricProblem g) const {
    if (!a.solved || !g.solved) {
      fail(
          "K-FAC could not {} the factors of {} at step {}. Raise --kfac-damping, or try the other "
          "--kfac-method.",
          eigen() ? "decompose" : "invert", layer_of(engine_.network().variables()[layer.weight]),
          step_ + 1);
    }
    // An inverse is its own transpose.
    const auto as_columns = [&](SymmetricProblem& solution) {
      Values matrix = std::move(solution.matrix);
      return eigen() ? transposed(std::move(matrix), solution.side, solution.side) : matrix;
    };
    Values bases = as_columns(a);
    const Values of_outputs = as_columns(g);
    bases.insert(bases.end(), of_outputs.begin(), of_outputs.end());
    for (const float of_a : a.eigenvalues) {
      for (const float of_g : g.eigenvalues) {
        const double curvature = double{std::max(of_a, 0.0F)} * std::max(of_g, 0.0F);
        bases.push_back(static_cast<float>(1 / (curvature + damping_)));
      }
    }
    return bases;
  }

  Engine& engine_;
  const KfacPlan& plan_;
  Index step_;
  double damping_;
  float weight_;
};

}  // namespace

void start_kfac_step(Engine& engine, Index step) {
  const Kfac& kfac = engine.kfac()->kfac;
  const bool gathers = kfac.gathers_at(step);
  if (gathers) engine.start(Pass::factoring);
  if (kfac.decomposes_at(step)) Decomposition(engine, step).run();
  engine.start(gathers ? Pass::update : Pass::training);
}

std::vector<NamedTensor> gather_kfac_state(Engine& engine) {
  const KfacPlan* plan = engine.kfac();
  if (plan == nullptr) return {};
  World& world = world_of(engine);
  std::vector<NamedTensor> tensors{
      {weight_name, {1}, read(engine, buffer::factors, KfacPlan::weight_at, 1)}};
  for (const KfacLayer& layer : plan->layers) {
    Values bases(plan->basis_elements(layer));
    if (layer.bases_at) engine.read(buffer::bases, *layer.bases_at, bases);
    if (layer.owner >= plan->workers) {
      world.broadcast(std::as_writable_bytes(std::span(bases)), {}, static_cast<int>(layer.owner));
    }
    if (!world.leads()) continue;
    tensors.push_back({name_of(engine, layer, "factors"),
                       {layer.factor_elements()},
                       read(engine, buffer::factors, layer.factors_at, layer.factor_elements())});
    tensors.push_back({name_of(engine, layer, "bases"), {std::ssize(bases)}, std::move(bases)});
  }
  return tensors;
}

void scatter_kfac_state(Engine& engine, const SafetensorsFile* file) {
  const KfacPlan* plan = engine.kfac();
  if (plan == nullptr) return;
  if (file != nullptr) {
    engine.write(buffer::factors, KfacPlan::weight_at, checked_values(*file, weight_name, {1}));
  }
  for (const KfacLayer& layer : plan->layers) {
    Values bases(plan->basis_elements(layer));
    if (file != nullptr) {
      engine.write(
          buffer::factors, layer.factors_at,
          checked_values(*file, name_of(engine, layer, "factors"), {layer.factor_elements()}));
      bases = checked_values(*file, name_of(engine, layer, "bases"), {std::ssize(bases)});
    }
    world_of(engine).broadcast(std::as_writable_bytes(std::span(bases)));
    if (layer.bases_at) engine.write(buffer::bases, *layer.bases_at, bases);
  }
}

}  // namespace residua
