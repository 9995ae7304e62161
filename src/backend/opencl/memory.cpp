#include "backend/opencl/memory.h"

#include <sys/mman.h>

#include "base/error.h"
#include "base/text.h"

namespace residua::opencl {

DeviceMemory Memory::allocate(Index bytes) {
  constexpr cl_mem_flags intel_unrestricted_size = cl_mem_flags{1} << 23U;
  const Index length = round_up(bytes + 1, 256);
  const Hardware& hardware = queue_.hardware();
  const bool oversized = hardware.intel_gpu && length > hardware.largest_buffer_bytes;
  const std::string doing = "allocating " + format_bytes(length);
  const Owned<cl_mem> buffer = create_owned(clReleaseMemObject, doing, [&](cl_int* status) {
    return clCreateBuffer(queue_.context(),
                          CL_MEM_READ_WRITE | (oversized ? intel_unrestricted_size : 0), length,
                          nullptr, status);
  });
  // The buffer is cleared in pieces, since drivers count the bytes of one fill in 32 bits.
  constexpr Index piece = Index{1} << 30;
  const cl_uint zero = 0;
  for (Index done = 0; done < length; done += piece) {
    check(clEnqueueFillBuffer(queue_.get(), buffer.get(), &zero, sizeof zero, done,
                              std::min(piece, length - done), 0, nullptr, nullptr),
          doing);
  }

  void* range =
      mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (range == MAP_FAILED)
    fail("the system refused {} of addresses.", format_bytes(length), Remedy("Raise ulimit -v."));
  allocations_[static_cast<std::byte*>(range)] = {buffer, length};
  return {static_cast<std::byte*>(range), [this, length](std::byte* start) {
            allocations_.erase(start);
            munmap(start, length);
          }};
}

Index Memory::allocated_bytes() const {
  Index total = 0;
  for (const auto& entry : allocations_) total += entry.second.bytes;
  return total;
}

Location Memory::locate(const std::byte* address) const {
  if (address == nullptr) return {};
  const auto next = allocations_.upper_bound(address);
  require(next != allocations_.begin(), "an address is the device's");
  const auto& [start, allocation] = *std::prev(next);
  require(address - start < allocation.bytes, "an address is the device's");
  return {allocation.buffer.get(), address - start};
}

bool Memory::aligned(const std::byte* address) const {
  return locate(address).offset % queue_.hardware().alignment == 0;
}

View Memory::view(const std::byte* address, Index bytes) const {
  const Location location = locate(address);
  // The libraries' kernels may count a buffer's length in 32 bits.
  if (location.offset == 0 && allocations_.at(address).bytes < (Index{1} << 32))
    return {allocations_.at(address).buffer};
  const Index offset = location.offset % queue_.hardware().alignment;
  const cl_buffer_region region{static_cast<std::size_t>(location.offset - offset),
                                static_cast<std::size_t>(offset + bytes)};
  return {create_owned(clReleaseMemObject, "dividing a buffer",
                       [&](cl_int* status) {
                         return clCreateSubBuffer(location.buffer, CL_MEM_READ_WRITE,
                                                  CL_BUFFER_CREATE_TYPE_REGION, &region, status);
                       }),
          offset};
}

Kernel Memory::copy(const std::byte* from, std::byte* to, Index bytes) const {
  return [queue = queue_.get(), source = locate(from), target = locate(to), bytes] {
    check(clEnqueueCopyBuffer(queue, source.buffer, target.buffer, source.offset, target.offset,
                              bytes, 0, nullptr, nullptr),
          "copying on the device");
  };
}

}  // namespace residua::opencl
