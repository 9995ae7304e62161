#pragma once

#include <string>

namespace residua::cuda {

/// A GPU architecture for --plan-for, with the figures of one data-centre product, the `example`.
struct Chip {
  /// The compute capability is 10 * major + minor.
  int capability;
  const char* example;
  int multiprocessors;
  int shared_kib_per_block;
  int threads_per_multiprocessor;
  int blocks_per_multiprocessor;
  int cache_mib;
  /// This is what CUDA can allocate, which is less than the advertised size.
  int memory_mib;
};

/// Returns the chip with a name such as "sm_90". An unknown name is a usage error.
[[nodiscard]] const Chip& chip_named(const std::string& name);

/// Returns the JSON that cuDNN accepts in place of a device.
[[nodiscard]] std::string describe_chip(const Chip& chip);

}  // namespace residua::cuda
