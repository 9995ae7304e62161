#include "backend/tuner.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

namespace residua {

std::optional<std::size_t> fastest_correct(std::span<const Contender> contenders) {
  std::vector<double> seconds;
  for (const Contender& contender : contenders)
    seconds.push_back(contender.time().value_or(INFINITY));
  std::vector<std::size_t> ranking(contenders.size());
  std::iota(ranking.begin(), ranking.end(), 0);
  std::ranges::stable_sort(ranking, {}, [&](std::size_t i) { return seconds[i]; });
  for (const std::size_t i : ranking) {
    if (std::isfinite(seconds[i]) && contenders[i].is_correct()) return i;
  }
  return std::nullopt;
}

}  // namespace residua
