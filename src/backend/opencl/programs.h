#pragma once

#include <map>
#include <string_view>

#include "backend/opencl/queue.h"
#include "graph/tensor.h"

namespace residua::opencl {

/// Compiles each file under kernels/ when it is first needed, and caches the binary on disk.
class Programs {
 public:
  explicit Programs(const Queue& queue) : queue_(queue) {}

  /// `stored` is the activations' type.
  [[nodiscard]] cl_program get(std::string_view file, DType stored);

 private:
  [[nodiscard]] Owned<cl_program> build(std::string_view file, DType stored) const;

  const Queue& queue_;
  std::map<std::pair<std::string, DType>, Owned<cl_program>> built_;
};

}  // namespace residua::opencl
