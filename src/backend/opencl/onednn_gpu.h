#pragma once

#include "backend/onednn.h"
#include "backend/opencl/memory.h"

namespace residua::opencl {

/// oneDNN's GPU engine on our context and queue. Every address that it is given must be aligned.
class OnednnGpu {
 public:
  /// If oneDNN cannot use the device, this fails with the reason and the remedy.
  OnednnGpu(const Queue& queue, const Memory& memory, bool deterministic);

  [[nodiscard]] const OnednnDevice& device() const { return device_; }

 private:
  Owned<dnnl_engine_t> engine_;
  Owned<dnnl_stream_t> stream_;
  OnednnDevice device_;
};

}  // namespace residua::opencl
