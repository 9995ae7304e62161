// Sets speeds against those of peers. A fault only ever slows hardware down, so the standard is the
// median of the fastest clear group, and not that of all: a slow majority is then no excuse. Where
// all are alike, that group is nearly everybody.
#pragma once

#include "diagnose/finding.h"

namespace residua {

struct Standing {
  /// The speed against the standard's median, without this member's own speed.
  Change change;
  /// The standard is at most half of the peers.
  bool standard_is_minority = false;
  /// The speed against a group that is faster still, but too small to be the standard.
  std::optional<Change> against_few = {};
};

/// Takes two speeds or more, each timed by itself.
[[nodiscard]] std::vector<Standing> compare_speeds(const std::vector<Estimate>& speeds,
                                                   double tolerance);

/// Takes each member's speed in each round, and compares within the rounds, so that what slows all
/// at once cancels.
[[nodiscard]] std::vector<Standing> compare_rounds(const std::vector<std::vector<double>>& speeds,
                                                   double tolerance);

/// Adds a reason to `finding` unless the standing passes. `what` follows the words "its peers", as
/// in "' network speed".
void judge_standing(Finding& finding, const Standing& standing, double tolerance,
                    const std::string& what = {}, const std::string& clues = {});

}  // namespace residua
