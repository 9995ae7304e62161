#include "backend/opencl/api.h"

#include "base/error.h"

namespace residua::opencl {

void check(cl_int status, std::string_view doing) {
  switch (status) {
    case CL_SUCCESS:
      return;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_OUT_OF_RESOURCES:
    case CL_OUT_OF_HOST_MEMORY:
    case CL_INVALID_BUFFER_SIZE:
      fail("OpenCL ran out of memory or resources while {} (error {}).", doing, status,
           Remedy("Lower --batch-size."));
    default:
      fail("OpenCL failed while {} (error {}).", doing, status,
           Remedy("Check the driver with clinfo, or update it."));
  }
}

}  // namespace residua::opencl
