#pragma once

#include <map>

#include "backend/backend.h"
#include "backend/opencl/device.h"

namespace residua::opencl {

struct Location {
  cl_mem buffer = nullptr;
  Index offset = 0;
};

/// A buffer to hand to a library. The wanted bytes begin at `offset`, which is below the device's
/// alignment.
struct View {
  Owned<cl_mem> buffer;
  Index offset = 0;
};

/// The planner works with addresses, which OpenCL's buffers do not have. Each buffer therefore
/// reserves an inaccessible range of the host's address space, and locate() maps an address in that
/// range back to the buffer.
class Memory {
 public:
  explicit Memory(const Queue& queue) : queue_(queue) {}

  /// Implements Backend::allocate().
  [[nodiscard]] DeviceMemory allocate(Index bytes);
  [[nodiscard]] Index allocated_bytes() const;

  /// A null address gives a null buffer.
  [[nodiscard]] Location locate(const std::byte* address) const;
  /// Tells whether a view() of the address would have an offset of 0.
  [[nodiscard]] bool aligned(const std::byte* address) const;
  /// Returns a sub-buffer, or the whole buffer if the address is the start of one of under 4 GiB.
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

/// The scratch memory of oneDNN and CLBlast. It cannot lie in the arena, because oneDNN cuts
/// sub-buffers from it and a sub-buffer cannot have sub-buffers.
class Workspace {
 public:
  explicit Workspace(Memory& memory) : memory_(memory) {}

  void reserve(Index bytes) { bytes_ = std::max(bytes_, bytes); }
  [[nodiscard]] Index bytes() const { return bytes_; }
  /// Once the memory has been taken, the workspace can no longer grow.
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
