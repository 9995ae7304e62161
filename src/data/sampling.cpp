#include "data/sampling.h"

#include "data/sampler.h"

namespace residua {
namespace {

/// No real epoch has this number, so the pools are shuffled independently of every epoch.
constexpr Index pool_epoch = -1;

/// Returns the images of each class, or those of each label and those with no label. Both the pools
/// and their images are shuffled, and no pool is empty.
std::vector<std::vector<Index>> sampling_pools(const ImageSet& set, std::uint64_t seed) {
  std::vector<std::vector<Index>> pools(set.classes.size() + 1);
  const std::vector<Index> pool_of = shuffled_order(std::ssize(pools), seed, pool_epoch);
  for (const Index image : shuffled_order(set.size(), seed, pool_epoch)) {
    if (set.labels[image] == no_label) continue;
    const std::span<const double> targets = set.targets_of(image);
    bool has_positive = false;
    for (std::size_t k = 0; k < targets.size(); ++k) {
      if (targets[k] != 1) continue;
      pools[pool_of[k]].push_back(image);
      has_positive = true;
    }
    if (!has_positive)
      pools[targets.empty() ? pool_of[set.labels[image]] : pool_of.back()].push_back(image);
  }
  std::erase_if(pools, [](const std::vector<Index>& pool) { return pool.empty(); });
  return pools;
}

}  // namespace

std::vector<Index> epoch_order(const ImageSet& set, Sampling sampling, std::uint64_t seed,
                               Index epoch) {
  std::vector<Index> order = shuffled_order(set.size(), seed, epoch);
  if (sampling == Sampling::uniform) return order;
  require(set.task != Task::regression, "a regression is sampled uniformly");
  const std::vector<std::vector<Index>> pools = sampling_pools(set, seed);
  if (pools.empty()) return order;
  // One endless sequence of draws takes the pools in turn, and each pool's images in turn. An epoch
  // is the next stretch of it, shuffled, so the counts are even over any run of epochs.
  std::vector<Index> visits(set.size());
  for (Index& entry : order) {
    const Index draw = epoch * set.size() + entry;
    const std::vector<Index>& pool = pools[draw % std::ssize(pools)];
    const Index image = pool[draw / std::ssize(pools) % std::ssize(pool)];
    entry = image + visits[image]++ * set.size();
  }
  return order;
}

}  // namespace residua
