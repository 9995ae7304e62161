// The policy on recomputing. A weight gradient needs its layer's input, which would have to be kept
// from the forward pass. If that input is the output of an op::Activate, the weight gradient can
// run the Activate again on each block instead. It does so where that frees the output's memory and
// keeps nothing else alive:
//
//   - Only weight gradients read the output in the backward pass, and the back end accepts the
//     Activate in each of them.
//   - The Activate's own inputs are kept until after those anyway, as a batch norm's input is.
//
// A plain residual is the block's input, which is kept for a weight gradient unless it is itself
// recomputed. So in a chain of residual blocks, every other block's output is recomputed. No
// convolution is ever recomputed.
#pragma once

#include <set>

#include "graph/fusion/matcher.h"

namespace residua {

/// Returns the positions of the op::Activates that their weight gradients are to recompute.
[[nodiscard]] std::set<std::size_t> activations_to_recompute(
    const FusionPlan& plan, const std::vector<ConvolutionSite>& sites,
    const AcceptsRegion& accepts);

}  // namespace residua
