#pragma once

#include "backend/opencl/hardware.h"

namespace residua::opencl {

/// The single in-order command queue through which all work on a device runs.
class Queue {
 public:
  explicit Queue(Hardware hardware);

  [[nodiscard]] const Hardware& hardware() const { return hardware_; }
  [[nodiscard]] cl_device_id device() const { return hardware_.id; }
  [[nodiscard]] cl_context context() const { return context_; }
  [[nodiscard]] cl_command_queue get() const { return queue_.get(); }

  /// Submits the queued work to the device, without waiting for it.
  void flush() const;
  void finish() const;

  /// Allocates pinned host memory, which the device can copy to and from asynchronously.
  [[nodiscard]] std::shared_ptr<std::byte> pin(Index bytes) const;

 private:
  Hardware hardware_;
  cl_context context_;
  Owned<cl_command_queue> queue_;
};

}  // namespace residua::opencl
