// Builds the graphs that a run needs, one for each pass, and tells how much memory they would take
// before any is allocated.
#pragma once

#include <algorithm>
#include <vector>

#include "backend/backend.h"
#include "base/error.h"
#include "graph/exchange.h"
#include "graph/forward.h"
#include "objective/objective.h"
#include "optim/optimizer.h"

namespace residua {

/// Everything that decides a run's programs, apart from the network and the device.
struct ProgramSpec {
  std::vector<Pass> passes;
  Precision precision = Precision::fp32;
  Index batch_size = 1;
  PixelStatistics statistics = {};
  UpdateSpec update = {};
  DataParallel parallel = {};
  Objective objective = {};
  TargetOptions targets = {};
  /// This seeds the dropout masks.
  std::uint64_t seed = 0;
  /// Training steps also read back their logits, for --train-accuracy.
  bool counts_hits = false;
  /// The loss is this factor times the mean over all ranks' images.
  double loss_factor = 1;
  DType pixel_type = DType::u8;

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

/// Returns a graph for each of all_passes(). That of Pass::training holds the forward pass, the
/// backward pass with its all-reduces, and the update.
[[nodiscard]] std::vector<Graph> build_graphs(const Network& network, const ProgramSpec& spec);

/// Returns the device memory that a run may take after its programs have been compiled.
[[nodiscard]] Index bytes_beside_plan(const Backend& backend, const Network& network,
                                      const ProgramSpec& spec);

/// Returns the most memory that the programs may take, whichever kernels are chosen. A result above
/// `available_bytes` is only a lower bound, since planning stops there.
[[nodiscard]] Index bytes_needed(Backend& backend, const Network& network, const ProgramSpec& spec,
                                 Index available_bytes);

/// Searches up to `most`, and ignores the spec's own batch size. It returns 0 if not even two
/// images fit.
[[nodiscard]] Index largest_batch_that_fits(Backend& backend, const Network& network,
                                            ProgramSpec spec, Index most, Index available_bytes);

/// Returns the usage error, which names the largest batch that would fit, if the programs need more
/// memory than the device has left. It takes none of that memory.
[[nodiscard]] std::optional<Problem> lack_of_memory(Backend& backend, const Network& network,
                                                    const ProgramSpec& spec, Index available_bytes);

/// Throws the error of lack_of_memory(), if there is one.
void check_fits(Backend& backend, const Network& network, const ProgramSpec& spec,
                Index available_bytes);

}  // namespace residua
