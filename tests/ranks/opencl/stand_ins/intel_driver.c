// Preloaded, it makes PoCL's device pass for an Intel card of two tiles, and holds us to the rules
// of Intel's driver. Each program's source and options are written into $STAND_IN_PROGRAMS.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REAL(name) ((__typeof__(name)*)dlsym(RTLD_NEXT, #name))
#define ANSWER(value) answer(&(value), sizeof(value), room, out, size)

// Small, so that every arena is over it.
static const cl_ulong largest_buffer = 1 << 20;
static const cl_mem_flags unrestricted_size = 1 << 23, force_host_memory = 1 << 20;
static cl_device_id tiles[2];

static cl_int answer(const void* value, size_t bytes, size_t room, void* out, size_t* size) {
  if (size) *size = bytes;
  if (out && room < bytes) return CL_INVALID_VALUE;
  if (out) memcpy(out, value, bytes);
  return CL_SUCCESS;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void* out,
                         size_t* size) {
  if (name == CL_PLATFORM_NAME) return ANSWER("Intel(R) OpenCL Graphics");
  return REAL(clGetPlatformInfo)(platform, name, room, out, size);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void* out,
                       size_t* size) {
  const unsigned char uuid[16] = {0x86, 0x80,
                                  [15] = (device == tiles[0]) + 2 * (device == tiles[1])};
  switch (name) {
    case CL_DEVICE_NAME:
      return ANSWER("Stand-in GPU Max");
    case CL_DEVICE_TYPE:
      return ANSWER((cl_device_type){CL_DEVICE_TYPE_GPU});
    case CL_DEVICE_VENDOR_ID:
      return ANSWER((cl_uint){0x8086});
    case CL_DEVICE_HOST_UNIFIED_MEMORY:
      return ANSWER((cl_bool){CL_FALSE});
    case CL_DEVICE_MAX_MEM_ALLOC_SIZE:
      return ANSWER(largest_buffer);
    case CL_DEVICE_UUID_KHR:
      return ANSWER(uuid);
    default:
      return REAL(clGetDeviceInfo)(device, name, room, out, size);
  }
}

cl_int clCreateSubDevices(cl_device_id card, const cl_device_partition_property* how, cl_uint room,
                          cl_device_id* list, cl_uint* count) {
  if (how[0] != CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN || how[1] != CL_DEVICE_AFFINITY_DOMAIN_NUMA)
    return CL_INVALID_VALUE;
  if (count) *count = 2;
  if (!list) return CL_SUCCESS;
  const cl_device_partition_property halves[] = {CL_DEVICE_PARTITION_BY_COUNTS, 1, 1, 0, 0};
  const cl_int status = REAL(clCreateSubDevices)(card, halves, room, list, NULL);
  if (status == CL_SUCCESS) memcpy(tiles, list, sizeof tiles);
  return status;
}

cl_mem clCreateBuffer(cl_context context, cl_mem_flags flags, size_t bytes, void* host,
                      cl_int* status) {
  // Buffers for the host, and CLBlast's own, would be under a real card's limit.
  Dl_info caller;
  dladdr(__builtin_return_address(0), &caller);
  const int exempt = (flags & force_host_memory) || strstr(caller.dli_fname, "clblast");
  if (bytes > largest_buffer && !(flags & unrestricted_size) && !exempt) {
    *status = CL_INVALID_BUFFER_SIZE;
    return NULL;
  }
  flags &= ~(unrestricted_size | force_host_memory);
  return REAL(clCreateBuffer)(context, flags, bytes, host, status);
}

// Completing one while another thread enqueues a copy can deadlock Intel's driver.
cl_event clCreateUserEvent(cl_context context, cl_int* status) {
  (void)context;
  *status = CL_INVALID_OPERATION;
  return NULL;
}

// A driver's own thread may be the last to let go of a queue. Here it is always late: it does so
// when the next one is made.
static cl_command_queue lingering;

cl_int clReleaseCommandQueue(cl_command_queue queue) {
  if (lingering) REAL(clReleaseCommandQueue)(lingering);
  lingering = queue;
  return CL_SUCCESS;
}

cl_command_queue clCreateCommandQueue(cl_context context, cl_device_id device,
                                      cl_command_queue_properties properties, cl_int* status) {
  clReleaseCommandQueue(NULL);
  return REAL(clCreateCommandQueue)(context, device, properties, status);
}

// The first line is a comment that holds the options.
static void keep_source(cl_program program, const char* options, const char* folder) {
  static int kept;
  size_t size = 0;
  clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
  char* source = calloc(size + 1, 1);
  clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
  char path[4096];
  snprintf(path, sizeof path, "%s/%d.cl", folder, kept++);
  FILE* file = fopen(path, "w");
  fprintf(file, "// %s\n%s", options, source);
  fclose(file);
  free(source);
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id* devices,
                      const char* options, void(CL_CALLBACK* notify)(cl_program, void*),
                      void* data) {
  static const char intel_only[] = "-cl-intel-greater-than-4GB-buffer-required";
  char* portable = strdup(options ? options : "");
  char* found = strstr(portable, intel_only);
  const char* folder = getenv("STAND_IN_PROGRAMS");
  if (found && folder) keep_source(program, options, folder);
  if (found) memset(found, ' ', strlen(intel_only));
  const cl_int status = REAL(clBuildProgram)(program, count, devices, portable, notify, data);
  free(portable);
  return status;
}
