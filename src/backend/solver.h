#pragma once

#include <span>
#include <vector>

#include "base/index.h"

namespace residua {

/// A symmetric matrix in the host's memory, to be replaced by its solution.
struct SymmetricProblem {
  enum class Wanted {
    /// Each row becomes an eigenvector.
    eigenvectors,
    /// It must be positive definite.
    inverse,
  };

  Wanted wanted = Wanted::eigenvectors;
  Index side = 0;
  std::vector<float> matrix;
  std::vector<float> eigenvalues = {};
  bool solved = false;
};

/// A thread for each at a time, so that no result depends on the number of threads.
void solve_on_host(std::span<SymmetricProblem> problems);

}  // namespace residua
