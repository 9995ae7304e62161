#pragma once

#include <CL/cl.h>

#include <memory>
#include <string_view>
#include <type_traits>

namespace residua::opencl {

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

/// Fails with "OpenCL failed while `doing`" unless the status is CL_SUCCESS.
void check(cl_int status, std::string_view doing);

/// Calls `create(&status)`, checks the status, and takes ownership of the new object.
template <class Handle, class Create>
[[nodiscard]] Owned<Handle> created(cl_int (*release)(Handle), std::string_view doing,
                                    const Create& create) {
  cl_int status = CL_SUCCESS;
  Handle handle = create(&status);
  check(status, doing);
  return {handle, release};
}

/// Calls `enqueue(&event)`, checks its status, and returns the event.
template <class Enqueue>
[[nodiscard]] Owned<cl_event> started(std::string_view doing, const Enqueue& enqueue) {
  cl_event event = nullptr;
  check(enqueue(&event), doing);
  return {event, clReleaseEvent};
}

[[nodiscard]] inline cl_int wait_for(const Owned<cl_event>& event) {
  cl_event raw = event.get();
  return clWaitForEvents(1, &raw);
}

}  // namespace residua::opencl
