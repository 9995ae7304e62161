#include "backend/opencl/kernel_file.h"

#include <limits>

#include "base/error.h"

namespace residua::opencl {

cl_int counted(Index count) {
  constexpr Index room_for_idle_items = 1 << 20;
  if (count > std::numeric_limits<cl_int>::max() - room_for_idle_items)
    fail_usage("a layer is too large for OpenCL's kernels in one batch.",
               Remedy("Lower --batch-size."));
  return static_cast<cl_int>(count);
}

void Argument::set(cl_kernel kernel, cl_uint& position, const Memory& memory) const {
  const auto pass = [&](std::size_t size, const void* value) {
    check(clSetKernelArg(kernel, position++, size, value), "setting a kernel's arguments");
  };
  if (!bytes_.empty()) {
    pass(bytes_.size(), bytes_.data());
    return;
  }
  const Place place = memory.locate(address_);
  pass(sizeof(cl_mem), static_cast<const void*>(&place.buffer));
  pass(sizeof place.offset, &place.offset);
}

Kernel KernelFile::on_groups(const char* name, Index groups, Arguments arguments) const {
  return bind(name, groups, {}, arguments);
}

Kernel KernelFile::on_items(const char* name, Index items, Arguments arguments) const {
  return bind(name, divide_up(items, queue.hardware().group_size), {}, arguments);
}

Kernel KernelFile::on_octets(const char* name, Shape shape, Arguments arguments) const {
  const Index items = mask_shape(shape).elements();
  return bind(name, divide_up(items, queue.hardware().group_size), {items, shape.c}, arguments);
}

Kernel KernelFile::bind(const char* name, Index groups, Arguments first, Arguments rest) const {
  const Owned<cl_kernel> kernel = created(clReleaseKernel, "loading a kernel", [&](cl_int* status) {
    return clCreateKernel(programs.get(file, stored), name, status);
  });
  cl_uint position = 0;
  for (const Arguments arguments : {first, rest}) {
    for (const Argument& argument : arguments) argument.set(kernel.get(), position, memory);
  }
  const auto group = static_cast<std::size_t>(queue.hardware().group_size);
  const auto items = static_cast<std::size_t>(counted(groups * queue.hardware().group_size));
  return [kernel, group, items, on = queue.get(), doing = fmt::format("starting {}", name)] {
    check(clEnqueueNDRangeKernel(on, kernel.get(), 1, nullptr, &items, &group, 0, nullptr, nullptr),
          doing);
  };
}

}  // namespace residua::opencl
