#include "optim/kfac/plan.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace residua {
namespace {

/// A factor with this side takes a gibibyte.
constexpr Index largest_factor_side = 16384;

bool is_due(Index interval, const Milestones& changes, Index step) {
  const double changed = changes.applied_to(static_cast<double>(interval), step);
  return step % static_cast<Index>(std::clamp(changed, 1.0, 1e15)) == 0;
}

std::vector<KfacLayer> covered_layers(const Network& network, std::string_view skip_list) {
  const std::vector<bool> skipped = select_variables(network, skip_list, "kfac-skip");
  std::vector<KfacLayer> layers;
  for (const Node& node : network.nodes()) {
    const auto* conv = std::get_if<layer::Conv>(&node.layer);
    if (conv == nullptr || conv->groups > 1 || skipped[conv->weight]) continue;
    const Variable& weight = network.variables()[conv->weight];
    if (weight.frozen) continue;
    KfacLayer& layer = layers.emplace_back();
    layer.weight = conv->weight;
    layer.bias = conv->bias;
    layer.window = conv->window;
    layer.outputs = weight.shape.n;
    layer.inputs = weight.shape.elements() / layer.outputs + (layer.bias ? 1 : 0);
    if (std::max(layer.inputs, layer.outputs) > largest_factor_side) {
      fail_usage("{} has {} inputs and {} outputs, past K-FAC's limit of {}.", layer_of(weight),
                 layer.inputs, layer.outputs, largest_factor_side,
                 Remedy("Add --kfac-skip {}.", layer_of(weight)));
    }
  }
  if (layers.empty())
    fail_usage(for_option("optimizer", "kfac"), "no layer is left for it.",
               Remedy("Use --optimizer sgd."));
  return layers;
}

/// Balances the decompositions greedily: the costliest layer goes first, each to the least loaded
/// rank.
void choose_owners(std::vector<KfacLayer>& layers, Index ranks) {
  const auto cost = [](const KfacLayer* layer) {
    return layer->inputs * layer->inputs * layer->inputs +
           layer->outputs * layer->outputs * layer->outputs;
  };
  std::vector<KfacLayer*> order;
  order.reserve(layers.size());
  for (KfacLayer& layer : layers) order.push_back(&layer);
  std::ranges::stable_sort(order, std::greater(), cost);
  std::vector<Index> loads(ranks);
  for (KfacLayer* layer : order) {
    layer->owner = std::ranges::min_element(loads) - loads.begin();
    loads[layer->owner] += cost(layer);
  }
}

}  // namespace

bool Kfac::gathers_at(Index step) const { return is_due(factor_interval, interval_changes, step); }

bool Kfac::decomposes_at(Index step) const {
  return is_due(inverse_interval, interval_changes, step);
}

KfacPlan::KfacPlan(const Network& network, Kfac settings, const DataParallel& ranks)
    : kfac(std::move(settings)),
      parallel(ranks),
      workers(
          std::max<Index>(1, std::llrint(kfac.worker_share * static_cast<double>(ranks.ranks)))),
      layers(covered_layers(network, kfac.skipped)) {
  if (parallel.ranks % workers != 0) {
    fail_usage(for_option("kfac-worker-fraction", kfac.worker_share),
               "gives groups of {}, which do not divide {} ranks.", workers, parallel.ranks,
               Remedy("Choose another."));
  }
  choose_owners(layers, parallel.ranks);
  Index basis_buffer_size = 0;
  for (KfacLayer& layer : layers) {
    layer.factors_at = factor_buffer_size;
    factor_buffer_size += layer.factor_elements();
    if (layer.owner / workers != parallel.rank / workers) continue;
    layer.bases_at = basis_buffer_size;
    basis_buffer_size += basis_elements(layer);
  }
}

const KfacLayer* KfacPlan::layer_with(int variable) const {
  const auto found = std::ranges::find_if(layers, [&](const KfacLayer& layer) {
    return layer.weight == variable || layer.bias == variable;
  });
  return found == layers.end() ? nullptr : &*found;
}

Index KfacPlan::largest_side() const {
  Index side = 0;
  for (const KfacLayer& layer : layers) side = std::max({side, layer.inputs, layer.outputs});
  return side;
}

Index KfacPlan::basis_elements(const KfacLayer& layer) const {
  return layer.factor_elements() +
         (kfac.method == KfacMethod::eigen ? layer.inputs * layer.outputs : 0);
}

}  // namespace residua
