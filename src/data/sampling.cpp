#include "data/sampling.h"

#include "data/sampler.h"

namespace residua {

std::vector<Index> epoch_order(const ImageSet& set, Sampling /*sampling*/, std::uint64_t seed,
                               Index epoch) {
  return shuffled_order(set.size(), seed, epoch);
}

}  // namespace residua
