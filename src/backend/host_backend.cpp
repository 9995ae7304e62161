#include "backend/host_backend.h"

#include <sys/mman.h>

#include <cstring>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {

Index HostBackend::available_bytes() const { return available_memory_bytes(); }

DeviceMemory HostBackend::allocate(Index bytes) {
  const auto length = static_cast<std::size_t>(std::max<Index>(bytes, 1));
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    fail("the system refused {} of memory. Lower --batch-size.", format_bytes(bytes));
  }
  // Only advice: strided kernels miss the TLB far less on huge pages.
  madvise(memory, length, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [length](std::byte* start) { munmap(start, length); }};
}

void HostBackend::upload(std::byte* device, const void* host, Index bytes) {
  std::memcpy(device, host, bytes);
}

void HostBackend::download(void* host, const std::byte* device, Index bytes) {
  std::memcpy(host, device, bytes);
}

Kernel HostBackend::seal(std::vector<Kernel> kernels) { return in_sequence(std::move(kernels)); }

}  // namespace residua
