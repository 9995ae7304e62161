#pragma once

#include <string>
#include <vector>

#include "bench/statistics.h"

namespace residua {

struct Finding {
  /// What was judged: a device as in "node12 GPU 2", a node by its host name, or the job.
  std::string subject;
  Verdict verdict = Verdict::pass;
  std::vector<std::string> reasons = {};

  void add(Verdict found, std::string reason) {
    verdict = worse_of(verdict, found);
    reasons.push_back(std::move(reason));
  }
};

/// Adds a reason to `finding` unless the change passes. `peer` names the standard, as in "its
/// peers".
void judge_speed(Finding& finding, const Change& change, double tolerance, const std::string& peer,
                 const std::string& clues = {});

}  // namespace residua
