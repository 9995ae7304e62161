#pragma once

#include <functional>
#include <vector>

#include "verify/case_builder.h"

namespace residua {

using OpCase = std::function<Op(CaseBuilder&)>;

/// The one list that every back end must pass: each operation, with and without its optional
/// operands, at sizes that fill whole vectors and at sizes that do not.
[[nodiscard]] std::vector<OpCase> operation_cases();

/// Its part for the optimizers and K-FAC.
void add_update_cases(std::vector<OpCase>& cases);

}  // namespace residua
