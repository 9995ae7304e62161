#include "backend/opencl/queue.h"

namespace residua::opencl {

Queue::Queue(Hardware hardware) : hardware_(std::move(hardware)) {
  constexpr const char* doing = "opening the device";
  cl_device_id id = device();
  context_ = created(clReleaseContext, doing, [&](cl_int* status) {
    return clCreateContext(nullptr, 1, &id, nullptr, nullptr, status);
  });
  queue_ = created(clReleaseCommandQueue, doing,
                   [&](cl_int* status) { return clCreateCommandQueue(context(), id, 0, status); });
}

void Queue::flush() const { check(clFlush(get()), "starting kernels"); }
void Queue::finish() const { check(clFinish(get()), "running kernels"); }

std::shared_ptr<std::byte> Queue::pin(Index bytes) const {
  constexpr const char* doing = "pinning host memory";
  // Without it, Intel's driver also takes as much of the card's memory.
  constexpr cl_mem_flags intel_force_host_memory = cl_mem_flags{1} << 20U;
  const cl_mem_flags flags =
      CL_MEM_ALLOC_HOST_PTR | (hardware_.intel_gpu ? intel_force_host_memory : 0);
  const Owned<cl_mem> buffer = created(clReleaseMemObject, doing, [&](cl_int* status) {
    return clCreateBuffer(context(), flags, bytes, nullptr, status);
  });
  cl_int status = CL_SUCCESS;
  void* host = clEnqueueMapBuffer(get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                  bytes, 0, nullptr, nullptr, &status);
  check(status, doing);
  // The unmapping takes its turn in the queue, so copies that are still under way keep the memory.
  return {static_cast<std::byte*>(host), [buffer, queue = queue_](std::byte* start) {
            clEnqueueUnmapMemObject(queue.get(), buffer.get(), start, 0, nullptr, nullptr);
          }};
}

}  // namespace residua::opencl
