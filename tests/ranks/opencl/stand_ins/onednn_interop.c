// Preloaded, it gives a oneDNN without a GPU engine the OpenCL interop: the CPU engine works on
// PoCL's buffers, which lie in the host's memory. Built with oneDNN's own declarations.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <dlfcn.h>
#include <oneapi/dnnl/dnnl_ocl.h>
#include <stdlib.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))

// As in oneDNN, a memory object keeps its buffer alive.
static struct Retained {
  dnnl_memory_t memory;
  cl_mem buffer;
  struct Retained* next;
}* retained;

static cl_context engine_context;
static cl_command_queue stream_queue;
static dnnl_stream_t gpu_stream;

dnnl_status_t dnnl_ocl_interop_engine_create(dnnl_engine_t* engine, cl_device_id device,
                                             cl_context context) {
  cl_device_type type = 0;
  clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof type, &type, NULL);
  if (type != CL_DEVICE_TYPE_GPU) return dnnl_invalid_arguments;
  engine_context = context;
  return dnnl_engine_create(engine, dnnl_cpu, 0);
}

dnnl_status_t dnnl_ocl_interop_stream_create(dnnl_stream_t* stream, dnnl_engine_t engine,
                                             cl_command_queue queue) {
  cl_context context = NULL;
  clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof context, &context, NULL);
  if (context != engine_context) return dnnl_invalid_arguments;
  const dnnl_status_t status = dnnl_stream_create(stream, engine, dnnl_stream_in_order);
  stream_queue = queue;
  gpu_stream = *stream;
  return status;
}

dnnl_status_t dnnl_ocl_interop_memory_create(dnnl_memory_t* memory, const_dnnl_memory_desc_t layout,
                                             dnnl_engine_t engine,
                                             dnnl_ocl_interop_memory_kind_t kind, void* handle) {
  size_t bytes = 0;
  clGetMemObjectInfo(handle, CL_MEM_SIZE, sizeof bytes, &bytes, NULL);
  if (kind != dnnl_ocl_interop_buffer || bytes < dnnl_memory_desc_get_size(layout))
    return dnnl_invalid_arguments;
  void* host =
      clEnqueueMapBuffer(stream_queue, handle, CL_TRUE, CL_MAP_READ, 0, bytes, 0, NULL, NULL, NULL);
  if (!host) return dnnl_runtime_error;
  clEnqueueUnmapMemObject(stream_queue, handle, host, 0, NULL, NULL);
  const dnnl_status_t status = dnnl_memory_create(memory, layout, engine, host);
  if (status != dnnl_success) return status;
  clRetainMemObject(handle);
  struct Retained* entry = malloc(sizeof *entry);
  *entry = (struct Retained){*memory, handle, retained};
  retained = entry;
  return status;
}

dnnl_status_t dnnl_memory_destroy(dnnl_memory_t memory) {
  struct Retained** link = &retained;
  while (*link && (*link)->memory != memory) link = &(*link)->next;
  struct Retained* entry = *link;
  if (entry) {
    clReleaseMemObject(entry->buffer);
    *link = entry->next;
    free(entry);
  }
  return REAL(dnnl_memory_destroy)(memory);
}

dnnl_status_t dnnl_primitive_execute(const_dnnl_primitive_t primitive, dnnl_stream_t stream,
                                     int count, const dnnl_exec_arg_t* arguments) {
  // Its turn in the queue.
  if (stream == gpu_stream) clFinish(stream_queue);
  return REAL(dnnl_primitive_execute)(primitive, stream, count, arguments);
}
