#include "optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace residua {
namespace {

double ratio(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// Falls from 1 to 0 as `progress` goes from 0 to 1.
double half_cosine(double progress) { return (1 + std::cos(std::numbers::pi * progress)) / 2; }

}  // namespace

Index Milestones::passed_at(Index step) const {
  return std::ranges::count_if(steps, [&](Index milestone) { return step >= milestone; });
}

double Milestones::applied_to(double value, Index step) const {
  for (Index times = passed_at(step); times > 0; --times) value *= factor;
  return value;
}

double Schedule::rate_at(Index step) const {
  const Index lag = lags ? 1 : 0;
  if (step < warmup_steps) {
    const double warmed = ratio(step + 1 - lag, warmup_steps);
    return std::lerp(first_rate, peak_rate,
                     decay == Decay::one_cycle ? 1 - half_cosine(warmed) : warmed);
  }
  const Index done = step - warmup_steps;
  const Index length = total_steps - warmup_steps;
  const double periods = static_cast<double>(step) / period_steps;
  switch (decay) {
    case Decay::constant:
      return peak_rate;
    case Decay::step:
      if (const Index passed = milestones.passed_at(step - lag);
          passed > 0 && !later_rates.empty()) {
        return std::max(final_rate, later_rates.at(passed - 1));
      }
      return std::max(final_rate, milestones.applied_to(peak_rate, step - lag));
    case Decay::exponential:
      return std::max(final_rate, peak_rate * std::pow(milestones.factor,
                                                       staircase ? std::floor(periods) : periods));
    case Decay::polynomial:
      return std::lerp(final_rate, peak_rate,
                       std::pow(1 - ratio(done + 1 - lag, length + 1), power));
    default:
      return std::lerp(final_rate, peak_rate, half_cosine(ratio(done, length)));
  }
}

std::vector<Index> usual_milestones(Index total_steps) {
  return {divide_up(total_steps, 3), divide_up(2 * total_steps, 3), divide_up(8 * total_steps, 9)};
}

}  // namespace residua
