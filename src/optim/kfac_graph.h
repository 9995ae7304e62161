#pragma once

#include "optim/kfac_plan.h"

// K-FAC's part of the programs. Decomposing happens between them, and is the host's to arrange.
namespace residua {

/// Appends what leaves a layer's factors for this batch in buffer::fresh_factors.
void append_factors(Graph& graph, const KfacPlan& plan, const KfacLayer& layer, TensorId x,
                    TensorId dy);

/// Appends what averages those over the ranks and adds them to buffer::factors.
void append_factor_averaging(Graph& graph, const KfacPlan& plan, TensorId overflow);

/// Appends what turns buffer::gradients into the flat buffer::preconditioned, and returns that.
TensorId append_preconditioning(Graph& graph, const Network& network, const KfacPlan& plan);

}  // namespace residua
