#include "backend/opencl/transfers.h"

#include <cstring>
#include <tuple>

#include "comm/world.h"

namespace residua::opencl {
namespace {

constexpr Index slot_bytes = Index{8} << 20;
constexpr Index max_slots = 32;  // They hold a batch of 1,500 ImageNet images.
constexpr const char* uploading = "copying to the device";

bool has_ended(const Owned<cl_event>& event) {
  cl_int state = CL_QUEUED;
  check(
      clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
      uploading);
  return state <= CL_COMPLETE;
}

constexpr const char* exchanging = "exchanging values with other ranks";

}  // namespace

void Uploader::upload(Location target, const std::byte* host, Index bytes) {
  for (Index done = 0; done < bytes; done += slot_bytes) {
    const Index count = std::min(slot_bytes, bytes - done);
    const std::shared_ptr<std::byte> pinned = free_slot();
    std::memcpy(pinned.get(), host + done, count);
    slots_.push_back({pinned, enqueued(uploading, [&](cl_event* event) {
                        return clEnqueueWriteBuffer(queue_.get(), target.buffer, CL_FALSE,
                                                    target.offset + done, count, pinned.get(), 0,
                                                    nullptr, event);
                      })});
    queue_.flush();
  }
}

std::shared_ptr<std::byte> Uploader::free_slot() {
  if (slots_.empty() || (std::ssize(slots_) < max_slots && !has_ended(slots_.front().copied)))
    return queue_.pin(slot_bytes);
  const Slot oldest = slots_.front();
  slots_.pop_front();
  check(wait_for(oldest.copied), uploading);
  return oldest.pinned;
}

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
    const Owned<cl_event> copied = enqueued(exchanging, [&](cl_event* event) {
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
