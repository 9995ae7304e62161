#include "data/sampler.h"

#include <numeric>
#include <utility>

#include "base/random.h"

namespace residua {

// Fisher and Yates by hand, because std::shuffle differs between standard libraries.
std::vector<Index> shuffled_order(Index count, std::uint64_t seed, Index epoch) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  Random random(seed, Purpose::shuffle, epoch);
  for (Index i = count - 1; i > 0; --i) std::swap(order[i], order[random.below(i + 1)]);
  return order;
}

}  // namespace residua
