#include "backend/opencl/exchange.h"

#include <tuple>

#include "comm/world.h"

namespace residua::opencl {
namespace {

constexpr const char* exchanging = "exchanging values with other ranks";

}  // namespace

Launch Exchange::lower(World& world, const Graph& graph, const Op& collective) {
  const auto bind = [this, &world, &graph, collective](const Addresses& at, std::byte*) -> Kernel {
    if (const auto* start = std::get_if<op::StartAllReduce>(&collective))
      return bind_start(world, graph[start->x], *start, at);
    return [this, &world] { await(world); };
  };
  return {{}, {}, 0, "MPI", bind};
}

Kernel Exchange::bind_start(World& world, const Tensor& tensor, const op::StartAllReduce& op,
                            const Addresses& at) {
  const Transfer transfer{memory_.locate(at[op.x]), memory_.locate(at[op.y]), tensor.bytes(),
                          queue_.pin(tensor.bytes())};
  return [this, &world, &tensor, transfer, mean = op.mean,
          group = world.every(static_cast<int>(op.rank_stride))] {
    begun_.push_back(transfer);
    const Owned<cl_event> copied = started(exchanging, [&](cl_event* event) {
      return clEnqueueReadBuffer(queue_.get(), transfer.from.buffer, CL_FALSE, transfer.from.offset,
                                 transfer.bytes, transfer.pinned.get(), 0, nullptr, event);
    });
    queue_.flush();
    // A failed copy fails the queue, and the calling thread reports that. The callback shares the
    // pinned memory, in case that error unwinds while the MPI thread still uses it.
    world.start_reduce(transfer.pinned.get(), tensor.shape.elements(), tensor.type, mean, group,
                       [copied, kept = transfer.pinned] { std::ignore = wait_for(copied); });
  };
}

void Exchange::await(World& world) {
  // The queue is finished first, so that World::wait() times only the wait for other ranks.
  queue_.finish();
  world.wait();
  for (const Transfer& transfer : begun_) {
    check(clEnqueueWriteBuffer(queue_.get(), transfer.to.buffer, CL_FALSE, transfer.to.offset,
                               transfer.bytes, transfer.pinned.get(), 0, nullptr, nullptr),
          exchanging);
  }
  begun_.clear();
}

}  // namespace residua::opencl
