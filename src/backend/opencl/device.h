// An OpenCL device and its command queue, with C++ ownership and errors for OpenCL's objects.
#pragma once

#include <CL/cl.h>

#include <memory>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/index.h"

namespace residua::opencl {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Fails with "OpenCL failed while `doing`" unless the status is CL_SUCCESS.
void check(cl_int status, std::string_view doing);

/// Calls `create(&status)`, checks the status, and takes ownership of the new object.
template <class Handle, class Create>
[[nodiscard]] Owned<Handle> create_owned(cl_int (*release)(Handle), std::string_view doing,
                                         const Create& create) {
  cl_int status = CL_SUCCESS;
  Handle handle = create(&status);
  check(status, doing);
  return {handle, release};
}

/// Calls `enqueue(&event)`, checks its status, and returns the event.
template <class Enqueue>
[[nodiscard]] Owned<cl_event> enqueued(std::string_view doing, const Enqueue& enqueue) {
  cl_event event = nullptr;
  check(enqueue(&event), doing);
  return {event, clReleaseEvent};
}

[[nodiscard]] inline cl_int wait_for(const Owned<cl_event>& event) {
  cl_event raw = event.get();
  return clWaitForEvents(1, &raw);
}

/// Describes an OpenCL device, or one tile of a GPU that has several.
struct Hardware {
  /// The kinds are in order of preference.
  enum class Kind { card, integrated_gpu, other, processor };

  /// The handle is valid for the life of the process.
  cl_device_id id = nullptr;
  Kind kind = Kind::other;
  /// This is true for an Intel GPU under Intel's own driver.
  bool intel_gpu = false;
  std::string name, platform, driver;
  /// This is the device's UUID, or empty if it has none.
  std::string identity;
  std::string pci_address;
  Index compute_units = 0;
  Index memory_bytes = 0;
  Index largest_buffer_bytes = 0;
  /// A sub-buffer must start at a multiple of this many bytes.
  Index alignment = 0;
  /// All of our kernels use this work-group size, which is a power of two.
  Index group_size = 0;
};

/// Returns the device for `local_rank` among the host's devices of the best kind.
/// RESIDUA_OPENCL_DEVICE narrows the choice by name.
[[nodiscard]] Hardware choose_hardware(bool intel_gpu, int local_rank);
/// Counts the devices that choose_hardware() chooses from, unless they are processors.
[[nodiscard]] Index count_gpus(bool intel_gpu);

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
