#pragma once

#include "backend/opencl/hardware.h"

namespace residua::opencl {

/// The one queue on a device, in whose order all work runs.
class Queue {
 public:
  explicit Queue(Hardware hardware);

  [[nodiscard]] const Hardware& hardware() const { return hardware_; }
  [[nodiscard]] cl_device_id device() const { return hardware_.id; }
  [[nodiscard]] cl_context context() const { return context_; }
  [[nodiscard]] cl_command_queue get() const { return queue_.get(); }

  /// Lets the device begin.
  void flush() const;
  void finish() const;

  /// Host memory that the device can copy to and from by itself.
  [[nodiscard]] std::shared_ptr<std::byte> pin(Index bytes) const;

 private:
  Hardware hardware_;
  cl_context context_;
  Owned<cl_command_queue> queue_;
};

}  // namespace residua::opencl
