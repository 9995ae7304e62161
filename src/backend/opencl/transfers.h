// Copies through pinned host memory that overlap with the running kernels.
#pragma once

#include <deque>

#include "backend/opencl/memory.h"

namespace residua::opencl {

/// Copies from the host without waiting for the running step. The bytes are kept in slots of pinned
/// memory until the queue reaches their copy.
class Uploader {
 public:
  explicit Uploader(const Queue& queue) : queue_(queue) {}

  void upload(Location target, const std::byte* host, Index bytes);

 private:
  struct Slot {
    std::shared_ptr<std::byte> pinned;
    Owned<cl_event> copied;
  };

  [[nodiscard]] std::shared_ptr<std::byte> free_slot();

  const Queue& queue_;
  /// The oldest slot comes first.
  std::deque<Slot> slots_;
};

/// Runs all-reduces through the host's memory. The MPI thread waits for each copy from the device,
/// so kernels keep running meanwhile. It is the calling thread that waits for the sums, rather than
/// the queue through a user event: completing a user event while another thread enqueues a copy can
/// deadlock Intel's driver.
class Exchange {
 public:
  Exchange(const Queue& queue, const Memory& memory) : queue_(queue), memory_(memory) {}

  [[nodiscard]] Launch lower(World& world, const Graph& graph, const Op& collective);

 private:
  struct Transfer {
    Location from, to;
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
