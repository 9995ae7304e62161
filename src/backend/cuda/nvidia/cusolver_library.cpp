// K-FAC's inverses (by Cholesky factorisation) and eigendecompositions on the GPU. cuSOLVER's
// matrices are column-major and ours row-major, which makes no difference to a symmetric input.
#include <cusolverDn.h>

#include <algorithm>

#include "backend/cuda/nvidia/libraries.h"
#include "base/error.h"

namespace residua::cuda {
namespace {

// cuSOLVER's major version is one behind CUDA's.
void* open_cusolver_library() {
  return open_library({"cuSOLVER", fmt::format("libcusolver.so.{}", cuda_major - 1),
                       toolkit_wheel("cusolver"), "libcusolver"},
                      "K-FAC on a GPU");
}

struct CusolverApi {
  void* library = open_cusolver_library();
  RESIDUA_IMPORT(cusolverDnCreate);
  RESIDUA_IMPORT(cusolverDnDestroy);
  RESIDUA_IMPORT(cusolverDnSetStream);
  RESIDUA_IMPORT(cusolverDnSsyevd_bufferSize);
  RESIDUA_IMPORT(cusolverDnSsyevd);
  RESIDUA_IMPORT(cusolverDnSpotrf_bufferSize);
  RESIDUA_IMPORT(cusolverDnSpotrf);
  RESIDUA_IMPORT(cusolverDnSpotri_bufferSize);
  RESIDUA_IMPORT(cusolverDnSpotri);
};

void check_solver(cusolverStatus_t status) {
  if (status != CUSOLVER_STATUS_SUCCESS)
    fail("cuSOLVER failed with status {}.", static_cast<int>(status),
         Remedy("Try another --kfac-method."));
}

class Cusolver {
 public:
  Cusolver(Backend& backend, cudaStream_t stream) : backend_(backend) {
    cusolverDnHandle_t raw = nullptr;
    check_solver(api_.cusolverDnCreate(&raw));
    handle_.reset(raw, api_.cusolverDnDestroy);
    check_solver(api_.cusolverDnSetStream(raw, stream));
  }

  void operator()(SymmetricProblem& problem) const {
    const Index bytes = std::ssize(problem.matrix) * size_of(DType::f32);
    const DeviceMemory matrix = backend_.allocate(bytes);
    backend_.upload(matrix.get(), problem.matrix.data(), bytes);
    const int n = static_cast<int>(problem.side);
    float* a = floats(matrix);
    const bool inverse = problem.wanted == SymmetricProblem::Wanted::inverse;
    problem.solved =
        inverse ? cholesky(api_.cusolverDnSpotrf_bufferSize, api_.cusolverDnSpotrf, n, a) &&
                      cholesky(api_.cusolverDnSpotri_bufferSize, api_.cusolverDnSpotri, n, a)
                : eigen(n, a, problem.eigenvalues);
    backend_.download(problem.matrix.data(), matrix.get(), bytes);
    if (inverse) mirror(problem);
  }

 private:
  static float* floats(const DeviceMemory& memory) {
    return reinterpret_cast<float*>(memory.get());
  }

  /// Completes an inverse. cuSOLVER writes only its lower triangle, which is our upper one.
  static void mirror(SymmetricProblem& problem) {
    constexpr Index band = 16;  // Bands of rows use a whole cache line of each column.
    const Index side = problem.side;
    for (Index top = 0; top < side; top += band) {
      const Index bottom = std::min(top + band, side);
      for (Index column = 0; column < bottom; ++column) {
        for (Index row = std::max(top, column + 1); row < bottom; ++row) {
          problem.matrix[row * side + column] = problem.matrix[column * side + row];
        }
      }
    }
  }

  /// Calls `run(work, info)`, and tells whether that left 0 in `info`.
  template <class Run>
  [[nodiscard]] bool succeeds(int work_floats, const Run& run) const {
    const DeviceMemory work = backend_.allocate(work_floats * size_of(DType::f32));
    const DeviceMemory info = backend_.allocate(sizeof(int));
    check_solver(run(floats(work), reinterpret_cast<int*>(info.get())));
    int result = 0;
    backend_.download(&result, info.get(), sizeof result);
    return result == 0;
  }

  /// Runs potrf, which factors `a` in place, or potri, which turns that factor into the inverse.
  bool cholesky(const auto& size, const auto& step, int n, float* a) const {
    int needed = 0;
    check_solver(size(handle_.get(), CUBLAS_FILL_MODE_LOWER, n, a, n, &needed));
    return succeeds(needed, [&](float* work, int* info) {
      return step(handle_.get(), CUBLAS_FILL_MODE_LOWER, n, a, n, work, needed, info);
    });
  }

  bool eigen(int n, float* a, std::vector<float>& eigenvalues) const {
    const DeviceMemory values = backend_.allocate(n * size_of(DType::f32));
    int needed = 0;
    check_solver(api_.cusolverDnSsyevd_bufferSize(handle_.get(), CUSOLVER_EIG_MODE_VECTOR,
                                                  CUBLAS_FILL_MODE_LOWER, n, a, n, floats(values),
                                                  &needed));
    const bool solved = succeeds(needed, [&](float* work, int* info) {
      return api_.cusolverDnSsyevd(handle_.get(), CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER,
                                   n, a, n, floats(values), work, needed, info);
    });
    eigenvalues.resize(n);
    backend_.download(eigenvalues.data(), values.get(), n * size_of(DType::f32));
    return solved;
  }

  Backend& backend_;
  CusolverApi api_;
  std::shared_ptr<cusolverDnContext> handle_;
};

}  // namespace

bool cusolver_is_installed() try {
  return open_cusolver_library() != nullptr;
} catch (const Error&) {
  return false;
}

Solver open_cusolver(Backend& backend, cudaStream_t stream) { return Cusolver(backend, stream); }

}  // namespace residua::cuda
