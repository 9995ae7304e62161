#include "optim/schedule.h"

#include <cmath>
#include <numbers>

namespace residua {
namespace {

double ratio(Index part, Index whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

double Schedule::rate_at(Index step) const {
  if (step < warmup_steps) return peak_rate * ratio(step + 1, warmup_steps);
  double rate = peak_rate;
  if (decay == Decay::step) {
    for (const Index ninths : {3, 6, 8}) {
      if (9 * step >= ninths * total_steps) rate /= 10;
    }
  } else if (decay == Decay::cosine) {
    const double progress = ratio(step - warmup_steps, total_steps - warmup_steps);
    rate *= (1 + std::cos(std::numbers::pi * progress)) / 2;
  }
  return rate;
}

}  // namespace residua
