#include "backend/host_backend.h"

#include <sys/mman.h>

#include <cstring>

#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "comm/world.h"

namespace residua {

namespace {

Kernel collective_kernel(World& world, const Graph& graph, const Op& operation,
                         const Addresses& at) {
  const auto* start = std::get_if<op::StartAllReduce>(&operation);
  if (start == nullptr) return [&world] { world.wait(); };
  return [&world, &tensor = graph[start->x], mean = start->mean, from = at[start->x],
          to = at[start->y], group = world.every(static_cast<int>(start->rank_stride))] {
    if (from != to) std::memcpy(to, from, tensor.bytes());
    world.start_reduce(to, tensor.shape.elements(), tensor.type, mean, group);
  };
}

}  // namespace

Index HostBackend::available_bytes() const {
  return available_memory_bytes() / std::ssize(world().neighbours());
}

Launch HostBackend::lower_collective(const Graph& graph, const Op& operation) const {
  return {
      {}, {}, 0, "MPI", [&ranks = world(), &graph, &operation](const Addresses& at, std::byte*) {
        return collective_kernel(ranks, graph, operation, at);
      }};
}

DeviceMemory HostBackend::allocate(Index bytes) {
  const auto length = static_cast<std::size_t>(std::max<Index>(bytes, 1));
  void* memory = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    fail("the system refused {} of memory.", format_bytes(bytes), Remedy("Lower --batch-size."));
  }
  // Strided kernels miss the TLB far less on huge pages. This is only advice, so it may fail.
  madvise(memory, length, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [length](std::byte* start) { munmap(start, length); }};
}

void HostBackend::upload(std::byte* device, const void* host, Index bytes) {
  std::memcpy(device, host, bytes);
}

void HostBackend::download(void* host, const std::byte* device, Index bytes) {
  std::memcpy(host, device, bytes);
}

void HostBackend::download_strided(void* host, const std::byte* device, Strided pieces) {
  for (Index i = 0; i < pieces.count; ++i)
    download(static_cast<std::byte*>(host) + i * pieces.width, device + i * pieces.pitch,
             pieces.width);
}

Kernel HostBackend::seal(std::vector<Kernel> kernels, bool /*with_collectives*/) {
  return in_sequence(std::move(kernels));
}

}  // namespace residua
