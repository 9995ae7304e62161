// The default solver for K-FAC's factors, on the host. Eigen is slow to compile, so no other file
// includes it.
#include "backend/backend.h"

#include <Eigen/Cholesky>
#include <Eigen/Eigenvalues>
#include <algorithm>

#include "base/parallel.h"

namespace residua {
namespace {

// Eigen is column-major, so the eigenvectors that it writes as columns are our rows.
void solve_with_eigen(SymmetricProblem& problem) {
  Eigen::Map<Eigen::MatrixXf> stored(problem.matrix.data(), problem.side, problem.side);
  Eigen::MatrixXf matrix = stored;
  if (problem.wanted == SymmetricProblem::Wanted::inverse) {
    const Eigen::LLT<Eigen::MatrixXf> cholesky(matrix);
    problem.solved = cholesky.info() == Eigen::Success;
    if (!problem.solved) return;
    matrix.setIdentity();
    cholesky.solveInPlace(matrix);
    stored = matrix;
    return;
  }
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXf> eigen(matrix);
  problem.solved = eigen.info() == Eigen::Success;
  stored = eigen.eigenvectors();
  problem.eigenvalues.assign(eigen.eigenvalues().data(), eigen.eigenvalues().data() + problem.side);
}

}  // namespace

void Backend::solve(std::span<SymmetricProblem> problems) {
  std::vector<SymmetricProblem*> largest_first;
  for (SymmetricProblem& problem : problems) largest_first.push_back(&problem);
  std::ranges::sort(largest_first, std::greater(), &SymmetricProblem::side);
  parallel_parts(std::ssize(problems), [&](Index i) { solve_with_eigen(*largest_first[i]); });
}

}  // namespace residua
