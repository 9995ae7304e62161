#include "diagnose/links.h"

#include "base/binary.h"
#include "base/stopwatch.h"
#include "bench/statistics.h"

namespace residua {
namespace {

using NodePair = std::pair<int, int>;

/// The edges of a ring of `nodes`, in sets in which no node comes twice.
std::vector<std::vector<NodePair>> ring_pairings(int nodes) {
  std::vector<std::vector<NodePair>> pairings(3);
  for (int node = 0; node + 1 < nodes; ++node) pairings[node % 2].emplace_back(node, node + 1);
  if (nodes > 2) pairings[nodes % 2 == 0 ? 1 : 2].emplace_back(0, nodes - 1);
  std::erase_if(pairings, [](const auto& pairs) { return pairs.empty(); });
  return pairings;
}

/// The latency, whether the sums were right, and then each large message's bytes a second.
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
  for (int i = 0; i < 10; ++i)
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
  for (const std::vector<NodePair>& pairs : ring_pairings(static_cast<int>(first_ranks.size()))) {
    const auto own = std::ranges::find_if(pairs, [&](const NodePair& pair) {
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

}  // namespace residua
