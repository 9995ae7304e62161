#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "backend/memory_plan.h"

namespace residua {

/// A graph with its kernels bound to memory.
struct Program {
  const Graph* graph = nullptr;
  Addresses addresses;
  /// `kernels[i]` is `launches[i]`, bound. They serve for checking and profiling one at a time.
  std::vector<Launch> launches;
  std::vector<Kernel> kernels;
  /// Starts all of them.
  Kernel replay;
};

/// Several programs over one persistent state and one arena. All memory is taken here, once.
class Runtime {
 public:
  Runtime(Backend& backend, std::vector<Graph> graphs);

  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] const Program& program(std::size_t position) const {
    return programs_.at(position);
  }
  [[nodiscard]] const MemoryPlan& memory() const { return plan_; }

  /// `offset` and `bytes` pick a part of the named persistent buffer.
  void upload(std::string_view buffer, Index offset, const void* host, Index bytes);
  void download(std::string_view buffer, Index offset, void* host, Index bytes) const;
  /// Downloads a whole persistent buffer. Empty if no program has it.
  [[nodiscard]] std::string contents(std::string_view buffer) const;

  /// The address of such a part on the device.
  [[nodiscard]] std::byte* locate(std::string_view buffer, Index offset, Index bytes) const;

 private:
  [[nodiscard]] Program bind(const Graph& graph, std::vector<Launch> launches,
                             const ProgramLayout& layout) const;

  Backend* backend_;
  std::vector<Graph> graphs_;
  MemoryPlan plan_;
  std::map<std::string, DeviceMemory, std::less<>> buffers_;
  DeviceMemory arena_;
  std::vector<Program> programs_;
};

}  // namespace residua
