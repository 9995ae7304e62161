#include "backend/opencl/queue.h"

#include <map>
#include <mutex>

namespace residua::opencl {
namespace {

constexpr const char* opening = "opening the device";

/// Returns the device's one context. It is never released, or a driver's thread could be destroying
/// it while the process exits. Sharing it also lets CLBlast reuse the kernels that it caches for
/// each context.
cl_context context_of(cl_device_id device) {
  static std::mutex mutex;
  static std::map<cl_device_id, cl_context> contexts;
  const std::scoped_lock lock(mutex);
  cl_context& context = contexts[device];
  if (context == nullptr) {
    cl_int status = CL_SUCCESS;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, opening);
  }
  return context;
}

/// The queue's last owner may be pinned memory, whose unmapping is then still queued.
cl_int finish_and_release(cl_command_queue queue) {
  clFinish(queue);
  return clReleaseCommandQueue(queue);
}

}  // namespace

Queue::Queue(Hardware hardware)
    : hardware_(std::move(hardware)),
      context_(context_of(device())),
      queue_(created(finish_and_release, opening, [&](cl_int* status) {
        return clCreateCommandQueue(context(), device(), 0, status);
      })) {}

void Queue::flush() const { check(clFlush(get()), "starting kernels"); }
void Queue::finish() const { check(clFinish(get()), "running kernels"); }

std::shared_ptr<std::byte> Queue::pin(Index bytes) const {
  constexpr const char* doing = "pinning host memory";
  // Without this flag, Intel's driver also allocates the same amount on the card.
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
  // The unmapping is queued in order, so the memory stays valid for copies that are still pending.
  return {static_cast<std::byte*>(host), [buffer, queue = queue_](std::byte* start) {
            clEnqueueUnmapMemObject(queue.get(), buffer.get(), start, 0, nullptr, nullptr);
          }};
}

}  // namespace residua::opencl
