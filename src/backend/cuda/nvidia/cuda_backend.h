#pragma once

#include "backend/backend.h"

namespace residua::cuda {

/// On the visible GPU of that number, counting round if there are fewer. Throws, with the reason,
/// if that cannot run our kernels and cuDNN.
[[nodiscard]] std::unique_ptr<Backend> make_cuda_backend(bool deterministic, int local_rank);

/// `capability` is 10 * major + minor.
constexpr bool chip_supports(int capability, Precision precision) {
  if (precision == Precision::bf16 || precision == Precision::tf32) return capability >= 80;
  return precision != Precision::fp64;
}

[[nodiscard]] std::map<std::string, std::string> library_versions();

}  // namespace residua::cuda
