#include "diagnose/links.h"

#include <algorithm>

#include "base/binary.h"
#include "base/stopwatch.h"
#include "bench/statistics.h"
#include "diagnose/memory.h"

namespace residua {
namespace {

using Neighbours = std::pair<int, int>;

/// Splits the edges of a ring of `members` into sets in which no member comes twice, so that each
/// set's links can be timed at once.
std::vector<std::vector<Neighbours>> ring_pairings(int members) {
  std::vector<std::vector<Neighbours>> pairings(3);
  for (int i = 0; i + 1 < members; ++i) pairings[i % 2].emplace_back(i, i + 1);
  if (members > 2) pairings[members % 2 == 0 ? 1 : 2].emplace_back(0, members - 1);
  std::erase_if(pairings, [](const auto& pairs) { return pairs.empty(); });
  return pairings;
}

/// Times all-reduces within a pair of ranks. Returns the latency, then 1 if all sums were right,
/// and then each large message's bytes a second.
std::vector<double> time_pair(World& world, RankGroup pair) {
  constexpr Index large = Index{4} << 20;
  std::vector<float> values(large);
  const auto term = [](Index i) { return static_cast<float>(i % 4093); };
  bool right = true;
  const auto exchange = [&](Index count) {
    for (Index i = 0; i < count; ++i) values[i] = term(i);
    // The first call lets both arrive, so that the second times only the network.
    float nothing = 0;
    world.start_reduce(&nothing, 1, DType::f32, /*mean=*/false, pair);
    world.wait();
    const Stopwatch clock;
    world.start_reduce(values.data(), count, DType::f32, /*mean=*/false, pair);
    world.wait();
    const double seconds = clock.seconds();
    for (Index i = 0; i < count; ++i) right = right && values[i] == 2 * term(i);
    return seconds;
  };
  exchange(large);
  std::vector<double> latencies(21);
  for (double& seconds : latencies) seconds = exchange(1);
  std::vector<double> figures{quantile(latencies, 0.5), 0};
  for (int i = 0; i < bandwidth_samples; ++i)
    figures.push_back(static_cast<double>(large * size_of(DType::f32)) / exchange(large));
  figures[1] = right ? 1 : 0;
  return figures;
}

}  // namespace

std::vector<LinkTiming> time_links(World& world) {
  std::vector<int> first_ranks;
  std::set<std::string> seen;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (seen.insert(world.hosts()[rank]).second) first_ranks.push_back(rank);
  }
  std::vector<LinkTiming> links;
  for (const std::vector<Neighbours>& pairs : ring_pairings(static_cast<int>(first_ranks.size()))) {
    const auto own = std::ranges::find_if(pairs, [&](const Neighbours& pair) {
      return first_ranks[pair.first] == world.rank() || first_ranks[pair.second] == world.rank();
    });
    const RankGroup group = world.group(static_cast<int>(own - pairs.begin()), 2);
    const std::vector<std::string> all = world.gather(std::string(
        bytes_in(own == pairs.end() ? std::vector<double>() : time_pair(world, group))));
    for (const auto& [one, other] : pairs) {
      const auto figures = values_in<std::vector<double>>(all[first_ranks[one]]);
      const auto others = values_in<std::vector<double>>(all[first_ranks[other]]);
      links.push_back({world.hosts()[first_ranks[one]], world.hosts()[first_ranks[other]],
                       figures[0], std::vector(figures.begin() + 2, figures.end()),
                       figures[1] + others[1] == 2});
    }
  }
  return links;
}

void with_each_neighbour(World& world, const std::vector<bool>& able,
                         const std::function<void(World&)>& work) {
  std::map<std::string, std::vector<int>> rings;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (able[rank]) rings[world.hosts()[rank]].push_back(rank);
  }
  // A split is collective, so all ranks make as many as the node that needs most.
  std::size_t turns = 0;
  for (const auto& [host, ring] : rings)
    turns = std::max(turns, ring_pairings(static_cast<int>(ring.size())).size());
  const std::vector<int>& ring = rings[world.hosts()[world.rank()]];
  std::vector<std::vector<Neighbours>> pairings = ring_pairings(static_cast<int>(ring.size()));
  pairings.resize(turns);
  for (const std::vector<Neighbours>& pairs : pairings) {
    std::vector<int> members{world.rank()};
    for (const auto& [one, other] : pairs) {
      if (ring[one] == world.rank() || ring[other] == world.rank())
        members = {ring[one], ring[other]};
    }
    const std::unique_ptr<World> pair = world.part(members);
    if (pair->size() == 2) work(*pair);
  }
}

}  // namespace residua
