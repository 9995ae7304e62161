// The CUDA runtime's calls about devices and memory.
#include <fmt/format.h>

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "rehearsal/memory.h"
#include "rehearsal/streams.h"

using namespace rehearsal;

namespace {

int device_count() { return static_cast<int>(control("GPUS").value_or(2)); }

cudaError_t allocate_in(Space space, void** start, std::size_t bytes) {
  const auto lock = enter();
  if (const cudaError_t status = unless_capturing()) return status;
  static Index device_allocations = 0;
  const bool injected =
      space == Space::device && ++device_allocations == control("FAIL_ALLOCATION");
  if (space == Space::device) trace(fmt::format("allocate {}", bytes));
  *start = injected ? nullptr : allocate(space, static_cast<Index>(bytes));
  return *start == nullptr ? failed(cudaErrorMemoryAllocation) : cudaSuccess;
}

cudaError_t free_in(Space space, void* start) {
  const auto lock = enter();
  if (const cudaError_t status = unless_capturing()) return status;
  finish_all_streams();
  release(space, start);
  return cudaSuccess;
}

/// Pages that are cleared are given back instead, since protecting untouched ones costs nothing.
void fill(std::byte* start, int value, Index bytes) {
  const Index page = sysconf(_SC_PAGESIZE);
  const Index head = std::min(bytes, (page - reinterpret_cast<std::intptr_t>(start) % page) % page);
  const Index middle = value == 0 ? (bytes - head) / page * page : 0;
  std::memset(start, value, head);
  madvise(start + head, middle, MADV_DONTNEED);
  std::memset(start + head + middle, value, bytes - head - middle);
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming,*-inconsistent-declaration-parameter-name)
cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }

const char* cudaGetErrorString(cudaError_t error) {
  thread_local std::string text;
  text = error == cudaErrorMemoryAllocation ? "out of memory"
                                            : fmt::format("error {}", static_cast<int>(error));
  return text.c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = static_cast<int>(control("DRIVER").value_or(CUDART_VERSION));
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (control("DRIVER").value_or(CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
    return failed(cudaErrorInsufficientDriver);
  *count = device_count();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= device_count()) return failed(cudaErrorInvalidDevice);
  current_device() = device;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  *properties = {};
  std::string_view("a rehearsal, not a GPU").copy(properties->name, sizeof properties->name - 1);
  properties->major = chip().capability / 10;
  properties->minor = chip().capability % 10;
  properties->totalGlobalMem = total_device_bytes();
  properties->uuid.bytes[0] = static_cast<char>(device);
  properties->pciBusID = 0xa0 + device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* unused, std::size_t* total) {
  const auto lock = enter();
  *unused = free_device_bytes();
  *total = total_device_bytes();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** start, std::size_t bytes) {
  return allocate_in(Space::device, start, bytes);
}
cudaError_t cudaMallocHost(void** start, std::size_t bytes) {
  return allocate_in(Space::pinned, start, bytes);
}
cudaError_t cudaFree(void* start) { return free_in(Space::device, start); }
cudaError_t cudaFreeHost(void* start) { return free_in(Space::pinned, start); }

cudaError_t cudaMemsetAsync(void* start, int value, std::size_t bytes, cudaStream_t stream) {
  const auto lock = enter();
  demand(lies_in(Space::device, start, static_cast<Index>(bytes)),
         "cudaMemset stays in one allocation");
  return enqueue(stream, {[=] {
                   expose(start);
                   fill(static_cast<std::byte*>(start), value, static_cast<Index>(bytes));
                   return true;
                 }});
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const auto lock = enter();
  const auto length = static_cast<Index>(bytes);
  demand(lies_in(kind == cudaMemcpyDeviceToHost ? Space::pinned : Space::device, to, length) &&
             lies_in(kind == cudaMemcpyHostToDevice ? Space::pinned : Space::device, from, length),
         "each end of a copy lies in one allocation of the kind that it names, pinned on the host");
  if (kind == cudaMemcpyDeviceToHost) trace(fmt::format("download {}", bytes));
  if (kind == cudaMemcpyHostToDevice) trace(fmt::format("upload {}", bytes));
  return enqueue(stream, {[=] {
                   expose(to);
                   expose(from);
                   std::memcpy(to, from, bytes);
                   return true;
                 }});
}
// NOLINTEND(*-identifier-naming,*-inconsistent-declaration-parameter-name)
