#include "diagnose/finding.h"

#include <fmt/format.h>

namespace residua {

void judge_speed(Finding& finding, const Change& change, double tolerance, const std::string& peer,
                 const std::string& clues) {
  const Verdict verdict = change.verdict(tolerance);
  if (verdict == Verdict::fail) {
    finding.add(verdict, fmt::format("{:.0f}% below {}{}", -100 * change.value, peer, clues));
  } else if (verdict == Verdict::inconclusive && finding.verdict == Verdict::pass) {
    finding.add(verdict, fmt::format("too noisy to tell: {:+.0f}% to {:+.0f}% against {}{}",
                                     100 * change.low, 100 * change.high, peer, clues));
  }
}

}  // namespace residua
