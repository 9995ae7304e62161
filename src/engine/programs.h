#pragma once

#include <algorithm>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"
#include "graph/exchange.h"
#include "graph/forward.h"
#include "optim/optimizer.h"

namespace residua {

/// How labels become the loss's targets.
struct Targets {
  /// The share that is spread evenly over all classes.
  double smoothing = 0;
  /// Empty if all are 1.
  std::vector<double> class_weights = {};
};

/// Which programs a run needs.
struct ProgramSpec {
  std::vector<Pass> passes;
  Precision precision = Precision::fp32;
  Index batch_size = 1;
  PixelStatistics statistics = {};
  UpdateSpec update = {};
  DataParallel parallel = {};
  Targets targets = {};
  /// Of dropout.
  std::uint64_t seed = 0;
  /// Training steps read their logits, to tell their accuracy.
  bool counts_hits = false;
  /// The loss is so many times the mean over all ranks' images.
  double loss_factor = 1;

  /// Makes the ranks' gradients add up, their weight decay included.
  void sum_ranks() {
    loss_factor = static_cast<double>(parallel.ranks);
    update.weight_decay *= loss_factor;
    update.rule.penalty *= loss_factor;
  }

  [[nodiscard]] bool trains() const { return std::ranges::count(passes, Pass::training) > 0; }
  /// Adds the passes that accumulation and the optimizer need beside Pass::training.
  [[nodiscard]] std::vector<Pass> all_passes(const Network& network) const;
  /// The result is null unless the run trains.
  [[nodiscard]] std::unique_ptr<Optimizer> optimizer(const Network& network) const;
};

/// A graph for each of all passes. A training pass goes on through the backward pass and the
/// update.
[[nodiscard]] std::vector<Graph> build_graphs(const Network& network, const ProgramSpec& spec);

/// The most memory that the programs may take, whichever kernels are chosen. It is exact up to
/// `available_bytes`, and beyond that a lower bound.
[[nodiscard]] Index bytes_needed(Backend& backend, const Network& network, const ProgramSpec& spec,
                                 Index available_bytes);

/// Up to `most`, whatever the spec's own batch size. Zero if not even two images fit.
[[nodiscard]] Index largest_batch_that_fits(Backend& backend, const Network& network,
                                            ProgramSpec spec, Index most, Index available_bytes);

/// Returns the usage error, which names the largest batch that would fit, if the programs need more
/// memory than the device has left. It takes none of that memory.
[[nodiscard]] std::optional<Problem> lack_of_memory(Backend& backend, const Network& network,
                                                    const ProgramSpec& spec, Index available_bytes);

/// Throws that error.
void check_fits(Backend& backend, const Network& network, const ProgramSpec& spec,
                Index available_bytes);

}  // namespace residua
