#include "backend/tuner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace residua {

std::optional<std::size_t> fastest_correct(std::span<const Contender> contenders, int rounds) {
  std::vector<double> best(contenders.size(), INFINITY);
  std::vector<std::size_t> ranking(contenders.size());
  const auto rank = [&](bool with_handicaps) {
    std::iota(ranking.begin(), ranking.end(), 0);
    std::ranges::stable_sort(ranking, {}, [&](std::size_t i) {
      return best[i] * (with_handicaps ? contenders[i].handicap : 1);
    });
  };
  for (int round = 0; round < rounds && !contenders.empty(); ++round) {
    for (std::size_t i = 0; i < contenders.size(); ++i)
      best[i] = std::min(best[i], contenders[i].time().value_or(INFINITY));
    rank(/*with_handicaps=*/round > 0);
    if (ranking.front() == 0) break;
  }
  rank(/*with_handicaps=*/true);
  for (const std::size_t i : ranking) {
    if (std::isfinite(best[i]) && contenders[i].is_correct()) return i;
  }
  return std::nullopt;
}

}  // namespace residua
