#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <functional>
#include <set>
#include <string>

#include "backend/cpu/kernels.h"

namespace residua {

/// Runs `test` with the best instruction set, and then with each lesser one that was compiled. The
/// last is the baseline, on which oneDNN computes all convolutions.
inline void for_each_instruction_set(const std::function<void()>& test) {
  std::set<std::string> seen;
  for (std::int64_t allowed = hwy::SupportedTargets(); allowed != 0; allowed &= allowed - 1) {
    hwy::SetSupportedTargetsForTest(allowed);
    if (!seen.insert(cpu::vector_instruction_set()).second) continue;
    SCOPED_TRACE(cpu::vector_instruction_set());
    test();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace residua
