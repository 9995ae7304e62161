#include "backend/opencl/programs.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/cache.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/text.h"
#include "graph/ops.h"

namespace residua::opencl {
namespace {

std::string source_of(std::string_view file) {
  static const std::map<std::string_view, std::string_view> files{
#include "opencl_kernels.inc"
  };
  std::string source;
  for (const std::string_view part : {{"update_formulas"},
                                      {"mask_formula"},
                                      {"loss_formulas"},
                                      {"nonlinearity"},
                                      {"activation_formulas"},
                                      {"common"},
                                      {"wide"},
                                      file})
    source += fmt::format("#line 1 \"{}\"\n{}\n", part, files.at(part));
  return source;
}

std::string options_for(const Hardware& hardware, DType stored) {
  std::string options = "-cl-std=CL1.2 -w";
  for (const auto& [name, value] : std::initializer_list<std::pair<const char*, Index>>{
           {"GROUP_SIZE", hardware.group_size},
           {"NORM_SCALE", op::NormRow::scale},
           {"NORM_SHIFT", op::NormRow::shift},
           {"NORM_MEAN", op::NormRow::mean},
           {"NORM_INVERSE_DEVIATION", op::NormRow::inverse_deviation},
           {"DX_OF_GRADIENT", op::DxRow::of_gradient},
           {"DX_OF_CENTERED", op::DxRow::of_centered},
           {"DX_CONSTANT", op::DxRow::constant},
           {"DX_MEAN", op::DxRow::mean},
           {"SEGMENT_END", op::SegmentRow::end},
           {"SEGMENT_WEIGHT_DECAY", op::SegmentRow::weight_decay},
           {"SEGMENT_ADAPTED", op::SegmentRow::adapted},
           {"PLAN_GRADIENT_FACTOR", op::PlanRow::gradient_factor},
           {"PLAN_RATE", op::PlanRow::rate},
           {"PLAN_SQUARE_FACTOR", op::PlanRow::square_factor}}) {
    options += fmt::format(" -D{}={}", name, value);
  }
  if (stored == DType::bf16) options += " -DSTORED_BF16";
  if (stored == DType::f16) options += " -DSTORED_F16";
  // Without this option, Intel's kernels reach only the first 4 GiB of the arena.
  if (hardware.intel_gpu) options += " -cl-intel-greater-than-4GB-buffer-required";
  return options;
}

cl_int compile(const Queue& queue, cl_program program, const std::string& options) {
  cl_device_id device = queue.device();
  return clBuildProgram(program, 1, &device, options.c_str(), nullptr, nullptr);
}

/// Returns null if the driver no longer accepts the binary.
Owned<cl_program> from_binary(const Queue& queue, const std::string& binary,
                              const std::string& options) {
  cl_device_id device = queue.device();
  const std::size_t size = binary.size();
  const auto* bytes = reinterpret_cast<const unsigned char*>(binary.data());
  cl_program raw =
      clCreateProgramWithBinary(queue.context(), 1, &device, &size, &bytes, nullptr, nullptr);
  if (raw == nullptr) return nullptr;
  const Owned<cl_program> program(raw, clReleaseProgram);
  return compile(queue, raw, options) == CL_SUCCESS ? program : nullptr;
}

/// Returns an empty string if the driver provides no binary.
std::string binary_of(cl_program program) {
  std::size_t size = 0;
  clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, nullptr);
  std::string binary(size, '\0');
  char* start = binary.data();
  const bool given =
      size > 0 && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof start,
                                   static_cast<void*>(&start), nullptr) == CL_SUCCESS;
  return given ? binary : "";
}

std::string first_build_error(const Queue& queue, cl_program program, cl_int status) {
  std::size_t size = 0;
  clGetProgramBuildInfo(program, queue.device(), CL_PROGRAM_BUILD_LOG, 0, nullptr, &size);
  std::vector<char> log(size + 1);
  clGetProgramBuildInfo(program, queue.device(), CL_PROGRAM_BUILD_LOG, size, log.data(), nullptr);
  const std::vector<std::string> lines = lines_with_text(log.data());
  if (lines.empty()) return fmt::format("error {}", status);
  const auto error = std::ranges::find_if(
      lines, [](const std::string& line) { return line.find("error") != std::string::npos; });
  return printable(error == lines.end() ? lines.front() : *error);
}

}  // namespace

cl_program Programs::get(std::string_view file, DType stored) {
  Owned<cl_program>& program = built_[{std::string(file), stored}];
  if (!program) program = build(file, stored);
  return program.get();
}

Owned<cl_program> Programs::build(std::string_view file, DType stored) const {
  const Hardware& hardware = queue_.hardware();
  const std::string source = source_of(file);
  const std::string options = options_for(hardware, stored);
  const std::string key = fmt::format("{} {:016x} on {}, {} {}: {}", file, fingerprint(source),
                                      hardware.name, hardware.platform, hardware.driver, options);
  if (const auto binary = read_cached("opencl", key)) {
    if (Owned<cl_program> program = from_binary(queue_, *binary, options)) return program;
  }
  Owned<cl_program> program =
      create_owned(clReleaseProgram, "loading kernels", [&](cl_int* status) {
        const char* text = source.c_str();
        return clCreateProgramWithSource(queue_.context(), 1, &text, nullptr, status);
      });
  if (const cl_int status = compile(queue_, program.get(), options); status != CL_SUCCESS) {
    fail("{} {} could not compile {}.cl for {}: {}.", hardware.platform, hardware.driver, file,
         hardware.name, first_build_error(queue_, program.get(), status),
         Remedy("Update that driver, or use --device cpu."));
  }
  if (const std::string binary = binary_of(program.get()); !binary.empty())
    write_cached("opencl", key, {binary});
  return program;
}

cl_int checked_int(Index count) {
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
  const Location location = memory.locate(address_);
  pass(sizeof(cl_mem), static_cast<const void*>(&location.buffer));
  pass(sizeof location.offset, &location.offset);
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
  const Owned<cl_kernel> kernel = create_owned(
      clReleaseKernel, "loading a kernel",
      [&](cl_int* status) { return clCreateKernel(programs.get(file, stored), name, status); });
  cl_uint position = 0;
  for (const Arguments arguments : {first, rest}) {
    for (const Argument& argument : arguments) argument.set(kernel.get(), position, memory);
  }
  const auto group = static_cast<std::size_t>(queue.hardware().group_size);
  const auto items = static_cast<std::size_t>(checked_int(groups * queue.hardware().group_size));
  return [kernel, group, items, on = queue.get(), doing = fmt::format("starting {}", name)] {
    check(clEnqueueNDRangeKernel(on, kernel.get(), 1, nullptr, &items, &group, 0, nullptr, nullptr),
          doing);
  };
}

}  // namespace residua::opencl
