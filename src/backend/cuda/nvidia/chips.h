#pragma once

#include <string>

namespace residua::cuda {

/// A kind of GPU, as one of its data-centre products has it.
struct Chip {
  /// 10 * major + minor.
  int capability;
  const char* example;
  int multiprocessors;
  int shared_kib_per_block;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int cache_mib;
  /// What CUDA can allocate, which is less than the name on the box.
  int memory_mib;
};

/// For a name such as "sm_90". Any other is a usage error.
[[nodiscard]] const Chip& chip_named(const std::string& name);

/// As the JSON that cuDNN takes in place of a device.
[[nodiscard]] std::string describe_chip(const Chip& chip);

}  // namespace residua::cuda
