#include "graph/fusion/recomputing.h"

#include <algorithm>
#include <map>

namespace residua {

std::set<std::size_t> activations_to_recompute(const FusionPlan& plan,
                                               const std::vector<ConvolutionSite>& sites,
                                               const AcceptsRegion& accepts) {
  const Uses& uses = plan.uses();
  std::map<std::size_t, std::set<std::size_t>> weight_gradients_after;
  for (const ConvolutionSite& site : sites) {
    if (site.activation_before && site.weight_gradient)
      weight_gradients_after[*site.activation_before].insert(*site.weight_gradient);
  }
  const std::vector<Op>& ops = plan.graph().ops();
  const auto is_loss = [](const Op& operation) {
    return std::holds_alternative<op::SoftmaxCrossEntropy>(operation) ||
           std::holds_alternative<op::ElementLoss>(operation);
  };
  const auto backward_begins =
      static_cast<std::size_t>(std::ranges::find_if(ops, is_loss) - ops.begin());

  std::set<std::size_t> recomputed;
  for (const auto& entry : weight_gradients_after) {
    const std::size_t position = entry.first;
    const std::set<std::size_t>& weight_gradients = entry.second;
    const op::Activate& activate = *uses.get<op::Activate>(position);
    const auto can_do_without = [&](std::size_t reader) {
      return reader < backward_begins || (weight_gradients.contains(reader) &&
                                          accepts({.core = {reader}, .recomputed = position}));
    };
    const auto is_kept = [&](TensorId id) {
      if (!id) return true;
      // The host writes the features of a cut network, which no region is given to read again.
      const std::optional<std::size_t> writer = uses.writer(id);
      return writer && !recomputed.contains(*writer) &&
             uses.readers(id).back() > *weight_gradients.rbegin();
    };
    if (is_kept(activate.x) && is_kept(activate.residual) &&
        std::ranges::all_of(uses.readers(activate.y), can_do_without))
      recomputed.insert(position);
  }
  return recomputed;
}

}  // namespace residua
