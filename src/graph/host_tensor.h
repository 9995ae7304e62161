// Tensors in the host's memory, as they pass between programs, files and solvers.
#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

struct NamedTensor {
  std::string name;
  std::vector<Index> dimensions;
  std::vector<float> values;
};

/// A symmetric matrix that a solver replaces by its solution.
struct SymmetricProblem {
  enum class Wanted {
    /// The solver replaces each row of the matrix by an eigenvector.
    eigenvectors,
    /// The matrix must be positive definite.
    inverse,
  };

  Wanted wanted = Wanted::eigenvectors;
  Index side = 0;
  std::vector<float> matrix;
  std::vector<float> eigenvalues = {};
  bool solved = false;
};

[[nodiscard]] inline bool all_finite(std::span<const float> values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

/// Transposes each of the `rows` x `columns` matrices that lie one after another in `values`.
[[nodiscard]] std::vector<float> transposed(std::vector<float> values, Index rows, Index columns);

}  // namespace residua
