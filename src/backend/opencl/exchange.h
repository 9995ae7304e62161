#pragma once

#include "backend/opencl/memory.h"

namespace residua::opencl {

/// All-reduces through the host's memory. MPI's thread waits for each copy from the device and the
/// queue waits for each sum, so kernels run meanwhile and the caller never blocks.
class Exchange {
 public:
  Exchange(const Queue& queue, const Memory& memory) : queue_(queue), memory_(memory) {}

  [[nodiscard]] Launch lower(World& world, const Graph& graph, const Op& collective);

  /// Call it before waiting for the device, so that a wait for other ranks is counted as one.
  void settle(World& world);
  /// Whether the queue may be waiting for other ranks.
  [[nodiscard]] bool unsettled() const { return awaiting_ != nullptr; }

 private:
  struct Transfer {
    Place from, to;
    Index bytes;
    std::shared_ptr<std::byte> pinned;
    Owned<cl_event> summed = nullptr;
  };

  [[nodiscard]] Kernel bind_start(World& world, const Tensor& tensor, const op::StartAllReduce& op,
                                  const Addresses& at);
  void await();

  const Queue& queue_;
  const Memory& memory_;
  std::vector<Transfer> begun_;
  /// Ends when the device has come to the last AwaitAllReduces.
  Owned<cl_event> awaiting_;
};

}  // namespace residua::opencl
