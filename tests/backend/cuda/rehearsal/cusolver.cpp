// cuSOLVER's dense symmetric routines over Eigen. As there, matrices keep columns together, and
// only the triangle that the call names is read or written.
#include <algorithm>
#include <cmath>

#include "backend/reference/reference_backend.h"
#include "rehearsal/memory.h"
#include "rehearsal/streams.h"

using namespace rehearsal;

namespace {

using residua::SymmetricProblem;

constexpr int lower_triangle = 0;
constexpr int execution_failure = 6;

struct SolverHandle {
  cudaStream_t stream = nullptr;
};

struct Matrix {
  int triangle, n;
  float* values;
  int stride;

  [[nodiscard]] float& at(Index row, Index column) const { return values[column * stride + row]; }

  [[nodiscard]] SymmetricProblem solved(SymmetricProblem::Wanted wanted,
                                        const std::function<float(int, int)>& lower) const {
    SymmetricProblem problem{wanted, n, {}};
    for (int i = 0; i < n; ++i) {
      for (int j = 0; j < n; ++j) problem.matrix.push_back(lower(std::max(i, j), std::min(i, j)));
    }
    residua::make_reference_backend()->solve({&problem, 1});
    return problem;
  }
};

int work_floats(int n, int* floats) {
  *floats = 3 * n;
  return 0;
}

/// `solve` tells whether it succeeded.
int enqueue_solver(void* handle, Matrix a, const float* work, int floats, int* info,
                   const std::function<bool()>& solve) {
  const auto lock = enter();
  demand(a.triangle == lower_triangle, "the rehearsal knows the triangle");
  demand(lies_in(Space::device, a.values, Index{4} * a.n * a.stride) &&
             lies_in(Space::device, info, 4) && floats >= 3 * a.n &&
             lies_in(Space::device, work, Index{4} * floats),
         "cuSOLVER's matrix, workspace and status lie in the GPU's memory");
  const cudaError_t status = enqueue_kernel(static_cast<SolverHandle*>(handle)->stream, 1,
                                            [=] { *info = solve() ? 0 : 1; });
  return status == cudaSuccess ? 0 : execution_failure;
}

/// The product of the first `terms` entries of two rows.
double row_product(const Matrix& a, int i, int j, int terms) {
  double sum = 0;
  for (int k = 0; k < terms; ++k) sum += double{a.at(i, k)} * a.at(j, k);
  return sum;
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming,*-non-const-parameter)
extern "C" {

int cusolverDnCreate(void** handle) {
  *handle = new SolverHandle;
  return 0;
}

int cusolverDnDestroy(void* handle) {
  delete static_cast<SolverHandle*>(handle);
  return 0;
}

int cusolverDnSetStream(void* handle, cudaStream_t stream) {
  static_cast<SolverHandle*>(handle)->stream = stream;
  return 0;
}

int cusolverDnSsyevd_bufferSize(void* /*handle*/, int /*job*/, int /*triangle*/, int n,
                                const float* /*a*/, int /*stride*/, const float* /*values*/,
                                int* floats) {
  return work_floats(n, floats);
}

int cusolverDnSpotrf_bufferSize(void* /*handle*/, int /*triangle*/, int n, float* /*a*/,
                                int /*stride*/, int* floats) {
  return work_floats(n, floats);
}

int cusolverDnSpotri_bufferSize(void* /*handle*/, int /*triangle*/, int n, float* /*a*/,
                                int /*stride*/, int* floats) {
  return work_floats(n, floats);
}

int cusolverDnSsyevd(void* handle, int job, int triangle, int n, float* values, int stride,
                     float* eigenvalues, float* work, int floats, int* info) {
  const Matrix a{triangle, n, values, stride};
  return enqueue_solver(handle, a, work, floats, info, [=] {
    const SymmetricProblem problem =
        a.solved(SymmetricProblem::Wanted::eigenvectors, [&](int i, int j) { return a.at(i, j); });
    std::ranges::copy(problem.eigenvalues, eigenvalues);
    for (Index i = 0; job == 1 && i < std::ssize(problem.matrix); ++i)
      a.at(i % n, i / n) = problem.matrix[i];
    return problem.solved;
  });
}

int cusolverDnSpotrf(void* handle, int triangle, int n, float* values, int stride, float* work,
                     int floats, int* info) {
  const Matrix a{triangle, n, values, stride};
  return enqueue_solver(handle, a, work, floats, info, [=] {
    for (int j = 0; j < n; ++j) {
      const double pivot = a.at(j, j) - row_product(a, j, j, j);
      if (std::isnan(pivot) || pivot <= 0) return false;
      for (int i = j; i < n; ++i)
        a.at(i, j) = static_cast<float>((a.at(i, j) - row_product(a, i, j, j)) / std::sqrt(pivot));
    }
    return true;
  });
}

int cusolverDnSpotri(void* handle, int triangle, int n, float* values, int stride, float* work,
                     int floats, int* info) {
  const Matrix a{triangle, n, values, stride};
  return enqueue_solver(handle, a, work, floats, info, [=] {
    const SymmetricProblem problem = a.solved(SymmetricProblem::Wanted::inverse, [&](int i, int j) {
      return static_cast<float>(row_product(a, i, j, j + 1));
    });
    for (Index i = 0; i < std::ssize(problem.matrix); ++i) {
      if (i % n >= i / n) a.at(i % n, i / n) = problem.matrix[i];
    }
    return problem.solved;
  });
}

}  // extern "C"
// NOLINTEND(*-identifier-naming,*-non-const-parameter)
