// cuSOLVER's dense symmetric routines over Eigen. As there, matrices keep columns together, and
// only the triangle that the call names is read or written.
#include <cusolverDn.h>

#include <algorithm>
#include <cmath>

#include "backend/reference/reference_backend.h"
#include "rehearsal/memory.h"
#include "rehearsal/streams.h"

using namespace rehearsal;

// cusolverDn.h leaves this type opaque.
struct cusolverDnContext {  // NOLINT(*-identifier-naming)
  cudaStream_t stream = nullptr;
};

namespace {

using residua::SymmetricProblem;

struct Matrix {
  cublasFillMode_t triangle;
  int n;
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

cusolverStatus_t work_floats(int n, int* floats) {
  *floats = 3 * n;
  return CUSOLVER_STATUS_SUCCESS;
}

/// `solve` tells whether it succeeded.
cusolverStatus_t enqueue_solver(cusolverDnHandle_t handle, Matrix a, const float* work, int floats,
                                int* info, const std::function<bool()>& solve) {
  const auto lock = enter();
  demand(a.triangle == CUBLAS_FILL_MODE_LOWER, "the rehearsal knows the triangle");
  demand(lies_in(Space::device, a.values, Index{4} * a.n * a.stride) &&
             lies_in(Space::device, info, 4) && floats >= 3 * a.n &&
             lies_in(Space::device, work, Index{4} * floats),
         "cuSOLVER's matrix, workspace and status lie in the GPU's memory");
  const cudaError_t status = enqueue_kernel(handle->stream, 1, [=] { *info = solve() ? 0 : 1; });
  return status == cudaSuccess ? CUSOLVER_STATUS_SUCCESS : CUSOLVER_STATUS_EXECUTION_FAILED;
}

/// The product of the first `terms` entries of two rows.
double row_product(const Matrix& a, int i, int j, int terms) {
  double sum = 0;
  for (int k = 0; k < terms; ++k) sum += double{a.at(i, k)} * a.at(j, k);
  return sum;
}

}  // namespace

// Inside extern "C", a definition that differs from the header's declaration does not compile.
// NOLINTBEGIN(*-identifier-naming,*-non-const-parameter,*-inconsistent-declaration-parameter-name)
extern "C" {

cusolverStatus_t cusolverDnCreate(cusolverDnHandle_t* handle) {
  *handle = new cusolverDnContext;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnDestroy(cusolverDnHandle_t handle) {
  delete handle;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSetStream(cusolverDnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUSOLVER_STATUS_SUCCESS;
}

cusolverStatus_t cusolverDnSsyevd_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cusolverEigMode_t /*job*/,
                                             cublasFillMode_t /*triangle*/, int n,
                                             const float* /*a*/, int /*stride*/,
                                             const float* /*values*/, int* floats) {
  return work_floats(n, floats);
}

cusolverStatus_t cusolverDnSpotrf_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cublasFillMode_t /*triangle*/, int n, float* /*a*/,
                                             int /*stride*/, int* floats) {
  return work_floats(n, floats);
}

cusolverStatus_t cusolverDnSpotri_bufferSize(cusolverDnHandle_t /*handle*/,
                                             cublasFillMode_t /*triangle*/, int n, float* /*a*/,
                                             int /*stride*/, int* floats) {
  return work_floats(n, floats);
}

cusolverStatus_t cusolverDnSsyevd(cusolverDnHandle_t handle, cusolverEigMode_t job,
                                  cublasFillMode_t triangle, int n, float* values, int stride,
                                  float* eigenvalues, float* work, int floats, int* info) {
  const Matrix a{triangle, n, values, stride};
  return enqueue_solver(handle, a, work, floats, info, [=] {
    const SymmetricProblem problem =
        a.solved(SymmetricProblem::Wanted::eigenvectors, [&](int i, int j) { return a.at(i, j); });
    std::ranges::copy(problem.eigenvalues, eigenvalues);
    for (Index i = 0; job == CUSOLVER_EIG_MODE_VECTOR && i < std::ssize(problem.matrix); ++i)
      a.at(i % n, i / n) = problem.matrix[i];
    return problem.solved;
  });
}

cusolverStatus_t cusolverDnSpotrf(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n,
                                  float* values, int stride, float* work, int floats, int* info) {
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

cusolverStatus_t cusolverDnSpotri(cusolverDnHandle_t handle, cublasFillMode_t triangle, int n,
                                  float* values, int stride, float* work, int floats, int* info) {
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
// NOLINTEND(*-identifier-naming,*-non-const-parameter,*-inconsistent-declaration-parameter-name)
