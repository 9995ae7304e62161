#include "backend/opencl/uploader.h"

#include <cstring>

namespace residua::opencl {
namespace {

constexpr Index slot_bytes = Index{8} << 20;
constexpr Index most_slots = 32;  // They hold a batch of 1,500 ImageNet images.
constexpr const char* uploading = "copying to the device";

bool has_ended(const Owned<cl_event>& event) {
  cl_int state = CL_QUEUED;
  check(
      clGetEventInfo(event.get(), CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, nullptr),
      uploading);
  return state <= CL_COMPLETE;
}

}  // namespace

void Uploader::upload(Place target, const std::byte* host, Index bytes) {
  for (Index done = 0; done < bytes; done += slot_bytes) {
    const Index count = std::min(slot_bytes, bytes - done);
    const std::shared_ptr<std::byte> pinned = free_slot();
    std::memcpy(pinned.get(), host + done, count);
    slots_.push_back({pinned, started(uploading, [&](cl_event* event) {
                        return clEnqueueWriteBuffer(queue_.get(), target.buffer, CL_FALSE,
                                                    target.offset + done, count, pinned.get(), 0,
                                                    nullptr, event);
                      })});
    queue_.flush();
  }
}

std::shared_ptr<std::byte> Uploader::free_slot() {
  if (slots_.empty() || (std::ssize(slots_) < most_slots && !has_ended(slots_.front().copied)))
    return queue_.pin(slot_bytes);
  const Slot oldest = slots_.front();
  slots_.pop_front();
  check(wait_for(oldest.copied), uploading);
  return oldest.pinned;
}

}  // namespace residua::opencl
