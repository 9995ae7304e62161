#include "backend/opencl/exchange.h"

#include <utility>

#include "comm/world.h"

namespace residua::opencl {
namespace {

constexpr const char* exchanging = "exchanging values with other ranks";

}  // namespace

Launch Exchange::lower(World& world, const Graph& graph, const Op& collective) {
  const auto bind = [this, &world, &graph, collective](const Addresses& at, std::byte*) -> Kernel {
    if (const auto* start = std::get_if<op::StartAllReduce>(&collective))
      return bind_start(world, graph[start->x], *start, at);
    return [this] { await(); };
  };
  return {{}, {}, 0, "MPI", bind};
}

Kernel Exchange::bind_start(World& world, const Tensor& tensor, const op::StartAllReduce& op,
                            const Addresses& at) {
  const Transfer planned{memory_.locate(at[op.x]), memory_.locate(at[op.y]), tensor.bytes(),
                         queue_.pin(tensor.bytes())};
  return [this, &world, &tensor, planned, mean = op.mean,
          group = world.every(static_cast<int>(op.rank_stride))] {
    Transfer& transfer = begun_.emplace_back(planned);
    const Owned<cl_event> copied = started(exchanging, [&](cl_event* event) {
      return clEnqueueReadBuffer(queue_.get(), transfer.from.buffer, CL_FALSE, transfer.from.offset,
                                 transfer.bytes, transfer.pinned.get(), 0, nullptr, event);
    });
    queue_.flush();
    transfer.summed = created(clReleaseEvent, exchanging, [&](cl_int* status) {
      return clCreateUserEvent(queue_.context(), status);
    });
    // A failed copy fails the queue, which this rank's own thread then reports.
    world.start_reduce(
        transfer.pinned.get(), tensor.shape.elements(), tensor.type, mean, group,
        {.before = [copied] { std::ignore = wait_for(copied); },
         .after = [transfer] { clSetUserEventStatus(transfer.summed.get(), CL_COMPLETE); }});
  };
}

void Exchange::await() {
  awaiting_ = started(exchanging, [&](cl_event* event) {
    return clEnqueueMarkerWithWaitList(queue_.get(), 0, nullptr, event);
  });
  queue_.flush();
  for (const Transfer& transfer : begun_) {
    cl_event summed = transfer.summed.get();
    check(clEnqueueWriteBuffer(queue_.get(), transfer.to.buffer, CL_FALSE, transfer.to.offset,
                               transfer.bytes, transfer.pinned.get(), 1, &summed, nullptr),
          exchanging);
  }
  begun_.clear();
}

void Exchange::settle(World& world) {
  if (!awaiting_) return;
  check(wait_for(awaiting_), "running kernels");
  world.wait();
  awaiting_.reset();
}

}  // namespace residua::opencl
