#include "backend/opencl/onednn_gpu.h"

#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_ocl.h>

#include "base/error.h"

// Only a oneDNN that was built with the OpenCL runtime has these functions. They are weak so that
// one build of this module loads with either kind of oneDNN.
#pragma weak dnnl_ocl_interop_engine_create
#pragma weak dnnl_ocl_interop_stream_create
#pragma weak dnnl_ocl_interop_memory_create

namespace residua::opencl {
namespace {

void check_onednn(dnnl_status_t status, const char* doing) {
  if (status != dnnl_success) {
    fail("oneDNN {} could not {} ({}).", onednn_version(), doing, dnnl_status2str(status),
         Remedy("ONEDNN_VERBOSE=all shows why; a newer one may help."));
  }
}

}  // namespace

OnednnGpu::OnednnGpu(const Queue& queue, const Memory& memory, bool deterministic) {
  if (dnnl_ocl_interop_engine_create == nullptr) {
    fail("this oneDNN {} has no GPU engine.", onednn_version(),
         Remedy("Use one that was built with ONEDNN_GPU_RUNTIME=OCL: see docs/opencl.md."));
  }
  if (deterministic && !onednn_can_be_deterministic())
    fail("oneDNN {} cannot be --deterministic on a GPU.", onednn_version(),
         Remedy("Use 3.4 or later."));

  check_onednn(dnnl_ocl_interop_engine_create(&device_.engine, queue.device(), queue.context()),
               "open this GPU");
  engine_.reset(device_.engine, dnnl_engine_destroy);
  check_onednn(dnnl_ocl_interop_stream_create(&device_.stream, device_.engine, queue.get()),
               "use our queue");
  stream_.reset(device_.stream, dnnl_stream_destroy);
  device_.deterministic = deterministic;
  device_.memory_at = [&memory, engine = device_.engine](OnednnLayout layout, std::byte* address,
                                                         Index bytes) {
    const View view = memory.view(address, bytes);
    require(view.offset == 0, "oneDNN's operands are aligned");
    dnnl_memory_t made = nullptr;
    // oneDNN retains the buffer.
    check_onednn(dnnl_ocl_interop_memory_create(&made, layout, engine, dnnl_ocl_interop_buffer,
                                                view.buffer.get()),
                 "use our memory");
    return made;
  };
}

}  // namespace residua::opencl
