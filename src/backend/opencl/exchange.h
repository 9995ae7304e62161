#pragma once

#include "backend/opencl/memory.h"

namespace residua::opencl {

/// All-reduces through the host's memory. MPI's thread waits for each copy from the device, so
/// kernels run meanwhile. The caller waits for the sums, and not the queue: completing a user event
/// while another thread enqueues a copy can deadlock Intel's driver.
class Exchange {
 public:
  Exchange(const Queue& queue, const Memory& memory) : queue_(queue), memory_(memory) {}

  [[nodiscard]] Launch lower(World& world, const Graph& graph, const Op& collective);

 private:
  struct Transfer {
    Place from, to;
    Index bytes;
    std::shared_ptr<std::byte> pinned;
  };

  [[nodiscard]] Kernel bind_start(World& world, const Tensor& tensor, const op::StartAllReduce& op,
                                  const Addresses& at);
  void await(World& world);

  const Queue& queue_;
  const Memory& memory_;
  std::vector<Transfer> begun_;
};

}  // namespace residua::opencl
