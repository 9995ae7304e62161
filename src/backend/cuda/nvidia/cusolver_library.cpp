// K-FAC's inverses (by Cholesky factorisation) and eigendecompositions on the GPU. cuSOLVER's
// matrices are column-major and ours row-major, which makes no difference to a symmetric input.
#include "backend/cuda/nvidia/cusolver_library.h"

#include <algorithm>

#include "backend/cuda/nvidia/libraries.h"
#include "base/error.h"
#include "base/modules.h"

namespace residua::cuda {
namespace {

/// The part of cuSOLVER's dense interface that we use, with its enumerations as ints. It is
/// declared here because the library is optional. Its matrices keep columns together.
struct CusolverApi {
  using Handle = void*;
  using SizeQuery = int (*)(Handle, int triangle, int n, float* a, int stride, int* floats);
  using Cholesky = int (*)(Handle, int triangle, int n, float* a, int stride, float* work,
                           int floats, int* info);

  static constexpr int lower = 0, with_vectors = 1;

  int (*create)(Handle*);
  int (*destroy)(Handle);
  int (*set_stream)(Handle, cudaStream_t);
  int (*eigen_size)(Handle, int job, int triangle, int n, const float* a, int stride,
                    const float* values, int* floats);
  int (*eigen)(Handle, int job, int triangle, int n, float* a, int stride, float* values,
               float* work, int floats, int* info);
  SizeQuery factor_size, invert_size;
  Cholesky factor, invert;
};

CusolverApi load_cusolver() {
  void* library = open_cusolver_library();
  CusolverApi api{};
  find_symbol(library, "cusolverDnCreate", api.create);
  find_symbol(library, "cusolverDnDestroy", api.destroy);
  find_symbol(library, "cusolverDnSetStream", api.set_stream);
  find_symbol(library, "cusolverDnSsyevd_bufferSize", api.eigen_size);
  find_symbol(library, "cusolverDnSsyevd", api.eigen);
  find_symbol(library, "cusolverDnSpotrf_bufferSize", api.factor_size);
  find_symbol(library, "cusolverDnSpotrf", api.factor);
  find_symbol(library, "cusolverDnSpotri_bufferSize", api.invert_size);
  find_symbol(library, "cusolverDnSpotri", api.invert);
  return api;
}

void check_solver(int status) {
  if (status != 0)
    fail("cuSOLVER failed with status {}.", status, Remedy("Try another --kfac-method."));
}

class Cusolver {
 public:
  Cusolver(Backend& backend, cudaStream_t stream) : backend_(backend) {
    CusolverApi::Handle raw = nullptr;
    check_solver(api_.create(&raw));
    handle_.reset(raw, api_.destroy);
    check_solver(api_.set_stream(raw, stream));
  }

  void operator()(SymmetricProblem& problem) const {
    const Index bytes = std::ssize(problem.matrix) * size_of(DType::f32);
    const DeviceMemory matrix = backend_.allocate(bytes);
    backend_.upload(matrix.get(), problem.matrix.data(), bytes);
    const int n = static_cast<int>(problem.side);
    const bool inverse = problem.wanted == SymmetricProblem::Wanted::inverse;
    problem.solved = inverse ? cholesky(api_.factor_size, api_.factor, n, floats(matrix)) &&
                                   cholesky(api_.invert_size, api_.invert, n, floats(matrix))
                             : eigen(n, floats(matrix), problem.eigenvalues);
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

  bool cholesky(CusolverApi::SizeQuery size, CusolverApi::Cholesky step, int n, float* a) const {
    int needed = 0;
    check_solver(size(handle_.get(), CusolverApi::lower, n, a, n, &needed));
    return succeeds(needed, [&](float* work, int* info) {
      return step(handle_.get(), CusolverApi::lower, n, a, n, work, needed, info);
    });
  }

  bool eigen(int n, float* a, std::vector<float>& eigenvalues) const {
    const DeviceMemory values = backend_.allocate(n * size_of(DType::f32));
    int needed = 0;
    check_solver(api_.eigen_size(handle_.get(), CusolverApi::with_vectors, CusolverApi::lower, n, a,
                                 n, floats(values), &needed));
    const bool solved = succeeds(needed, [&](float* work, int* info) {
      return api_.eigen(handle_.get(), CusolverApi::with_vectors, CusolverApi::lower, n, a, n,
                        floats(values), work, needed, info);
    });
    eigenvalues.resize(n);
    backend_.download(eigenvalues.data(), values.get(), n * size_of(DType::f32));
    return solved;
  }

  Backend& backend_;
  CusolverApi api_ = load_cusolver();
  std::shared_ptr<void> handle_;
};

}  // namespace

bool cusolver_is_installed() try {
  return open_cusolver_library() != nullptr;
} catch (const Error&) {
  return false;
}

Solver open_cusolver(Backend& backend, cudaStream_t stream) { return Cusolver(backend, stream); }

}  // namespace residua::cuda
