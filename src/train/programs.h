#pragma once

#include <vector>

#include "backend/backend.h"
#include "graph/exchange.h"
#include "graph/forward.h"
#include "optim/update.h"

namespace residua {

/// Which programs a run needs.
struct ProgramSpec {
  std::vector<Pass> passes;
  Precision precision = Precision::fp32;
  Index batch_size = 1;
  PixelStatistics statistics = {};
  Sgd sgd = {};
  Sharing sharing = {};
};

/// A graph for each pass. A training pass goes on through the backward pass and the update.
[[nodiscard]] std::vector<Graph> build_graphs(const Network& network, const ProgramSpec& spec);

/// Throws a usage error, naming the largest batch that would fit, if the programs need more than
/// `available_bytes`. It takes none of that memory.
void check_fits(Backend& backend, const Network& network, const ProgramSpec& spec,
                Index available_bytes);

}  // namespace residua
