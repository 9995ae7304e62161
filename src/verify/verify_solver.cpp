#include <cmath>
#include <limits>

#include "base/random.h"
#include "verify/verify.h"

namespace residua {
namespace {

using Wanted = SymmetricProblem::Wanted;

constexpr Index problem_side = 37;

/// Its diagonal outweighs the rest, so it is definite with the diagonal's sign.
std::vector<float> symmetric_matrix(float diagonal) {
  std::vector<float> matrix(problem_side * problem_side, diagonal);
  Random random(0, Purpose::checking);
  for (Index row = 0; row < problem_side; ++row) {
    for (Index column = 0; column < row; ++column) {
      matrix[row * problem_side + column] = matrix[column * problem_side + row] =
          static_cast<float>(random.uniform(-1, 1) / problem_side);
    }
  }
  return matrix;
}

/// The distance of the matrix a b' from `expected(row, column)`.
template <class Expected>
double product_error(const std::vector<float>& a, const std::vector<float>& b,
                     const Expected& expected) {
  double squares = 0;
  for (Index row = 0; row < problem_side; ++row) {
    for (Index column = 0; column < problem_side; ++column) {
      double error = -expected(row, column);
      for (Index k = 0; k < problem_side; ++k)
        error += double{a[row * problem_side + k]} * b[column * problem_side + k];
      squares += error * error;
    }
  }
  return std::sqrt(squares / problem_side);
}

}  // namespace

std::vector<Check> verify_solver(Backend& backend) {
  if (!backend.can_solve()) return {};
  const std::vector<float> matrix = symmetric_matrix(1);
  std::vector<SymmetricProblem> problems{{Wanted::inverse, problem_side, matrix},
                                         {Wanted::eigenvectors, problem_side, matrix},
                                         {Wanted::inverse, problem_side, symmetric_matrix(-1)}};
  backend.solve(problems);
  const SymmetricProblem& inverse = problems[0];
  const SymmetricProblem& eigen = problems[1];
  const auto identity = [](Index row, Index column) { return row == column ? 1.0 : 0.0; };
  const auto stretched = [&](Index row, Index column) {
    return double{eigen.eigenvalues[row]} * eigen.matrix[row * problem_side + column];
  };
  constexpr double unsolved = std::numeric_limits<double>::infinity();
  constexpr double tolerance = 1e-5;
  return {{"solver: inverse",
           inverse.solved ? product_error(inverse.matrix, matrix, identity) : unsolved, tolerance},
          {"solver: eigenvectors",
           eigen.solved ? product_error(eigen.matrix, matrix, stretched) +
                              product_error(eigen.matrix, eigen.matrix, identity)
                        : unsolved,
           tolerance},
          {"solver: refuses an indefinite matrix", problems[2].solved ? 1.0 : 0.0}};
}

}  // namespace residua
