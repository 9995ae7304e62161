#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "base/random.h"

namespace residua {

/// Returns the order in which an epoch visits `count` images. It depends only on the seed and the
/// epoch.
[[nodiscard]] inline std::vector<Index> shuffled_order(Index count, std::uint64_t seed,
                                                       Index epoch) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  Random random(seed, Purpose::shuffle, epoch);
  // The Fisher-Yates shuffle is written out, because std::shuffle differs between libraries.
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

/// Shards an epoch's positions over the ranks: each rank in turn takes one batch.
struct BatchSharding {
  Index batch_size = 1;
  Index rank = 0;
  Index ranks = 1;
  /// Each rank accumulates gradients over this many batches for one update of the weights.
  Index batches_per_update = 1;

  /// Training drops the images that do not fill an update. Otherwise the last batches are short or
  /// empty.
  [[nodiscard]] Index batches_per_epoch(Index images, bool training) const {
    const Index round = batch_size * ranks;
    return training ? images / (round * batches_per_update) * batches_per_update
                    : divide_up(images, round);
  }

  /// Returns this rank's positions for a batch. They may lie past the set's end.
  [[nodiscard]] Range positions(Index batch) const {
    const Index first = (batch * ranks + rank) * batch_size;
    return {first, first + batch_size};
  }
};

}  // namespace residua
