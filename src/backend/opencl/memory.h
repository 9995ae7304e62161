#pragma once

#include <map>

#include "backend/backend.h"
#include "backend/opencl/queue.h"

namespace residua::opencl {

struct Place {
  cl_mem buffer = nullptr;
  Index offset = 0;
};

/// A buffer for a library, in which the wanted bytes begin at a small `offset`.
struct View {
  Owned<cl_mem> buffer;
  Index offset = 0;
};

/// OpenCL's buffers have no addresses, but the planner deals in those. So each buffer is given a
/// range of the host's addresses, with nothing behind them.
class Memory {
 public:
  explicit Memory(const Queue& queue) : queue_(queue) {}

  /// As Backend::allocate().
  [[nodiscard]] DeviceMemory allocate(Index bytes);
  [[nodiscard]] Index allocated_bytes() const;

  /// Null gives no buffer.
  [[nodiscard]] Place locate(const std::byte* address) const;
  /// Whether a view of it has no offset.
  [[nodiscard]] bool aligned(const std::byte* address) const;
  /// It is a sub-buffer, unless it starts where an allocation of under 4 GiB does.
  [[nodiscard]] View view(const std::byte* address, Index bytes) const;

  [[nodiscard]] Kernel copy(const std::byte* from, std::byte* to, Index bytes) const;

 private:
  struct Allocation {
    Owned<cl_mem> buffer;
    Index bytes;
  };

  const Queue& queue_;
  std::map<const std::byte*, Allocation> allocations_;
};

/// The libraries' scratch. It cannot lie in the arena, since oneDNN cuts sub-buffers from it.
class Workspace {
 public:
  explicit Workspace(Memory& memory) : memory_(memory) {}

  void reserve(Index bytes) { bytes_ = std::max(bytes_, bytes); }
  [[nodiscard]] Index bytes() const { return bytes_; }
  /// Then it can no longer grow.
  [[nodiscard]] bool taken() const { return taken_ != nullptr; }

  [[nodiscard]] std::byte* take() {
    if (!taken_) taken_ = memory_.allocate(bytes_);
    return taken_.get();
  }

 private:
  Memory& memory_;
  Index bytes_ = 0;
  DeviceMemory taken_;
};

}  // namespace residua::opencl
