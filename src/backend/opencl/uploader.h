#pragma once

#include <deque>

#include "backend/opencl/memory.h"

namespace residua::opencl {

/// Copies from the host without waiting for the running step. The bytes are kept in slots of pinned
/// memory until the queue reaches their copy.
class Uploader {
 public:
  explicit Uploader(const Queue& queue) : queue_(queue) {}

  void upload(Place target, const std::byte* host, Index bytes);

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

}  // namespace residua::opencl
