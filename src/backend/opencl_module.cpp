#include "backend/opencl_module.h"

#include "base/error.h"
#include "base/modules.h"

namespace residua {

std::unique_ptr<Backend> open_opencl(const OpenclRequest& request) {
  const std::filesystem::path file = module_path("opencl");
  if (std::error_code ignored; !std::filesystem::exists(file, ignored)) {
    fail("this installation has no OpenCL module. Build it where CMake finds OpenCL and CLBlast.");
  }
  return load_table<OpenclModule>(file, "residua_opencl_module").open(request);
}

}  // namespace residua
