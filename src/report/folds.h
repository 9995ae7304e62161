// The result of a cross-validation, for people and as JSON.
#pragma once

#include "train/cross_validation.h"

namespace residua {

/// Introduces the fold that follows those in `so_far`.
[[nodiscard]] std::string fold_heading(const CrossValidation& so_far);
[[nodiscard]] std::string folds_summary(const CrossValidation& result);
[[nodiscard]] std::string folds_json(const CrossValidation& result);

}  // namespace residua
