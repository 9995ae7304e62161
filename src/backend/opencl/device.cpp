// Lists the OpenCL devices of all platforms, chooses one for this rank, and opens it.
#include "backend/opencl/device.h"

#include <CL/cl_ext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace residua::opencl {
namespace {

constexpr const char* opening = "opening the device";

/// Returns the device's one context. It is never released, or a driver's thread could be destroying
/// it while the process exits. Sharing it also lets CLBlast reuse the kernels that it caches for
/// each context.
cl_context context_of(cl_device_id device) {
  static std::mutex mutex;
  static std::map<cl_device_id, cl_context> contexts;
  const std::scoped_lock lock(mutex);
  cl_context& context = contexts[device];
  if (context == nullptr) {
    cl_int status = CL_SUCCESS;
    context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, &status);
    check(status, opening);
  }
  return context;
}

/// The queue's last owner may be pinned memory, whose unmapping is then still queued.
cl_int finish_and_release(cl_command_queue queue) {
  clFinish(queue);
  return clReleaseCommandQueue(queue);
}

constexpr cl_uint intel_vendor = 0x8086;
constexpr cl_uint nvidia_vendor = 0x10de;

/// Returns zero if the device does not report the property.
template <class Value>
Value property(cl_device_id device, cl_device_info name) {
  Value value{};
  clGetDeviceInfo(device, name, sizeof value, &value, nullptr);
  return value;
}

template <class Object>
std::string text_property(cl_int (*query)(Object, cl_uint, std::size_t, void*, std::size_t*),
                          Object object, cl_uint name) {
  std::size_t size = 0;
  query(object, name, 0, nullptr, &size);
  std::vector<char> text(size + 1);
  query(object, name, size, text.data(), nullptr);
  return printable(trim(text.data()));
}

/// Returns the items that an OpenCL call with the parameters (capacity, list, count) lists, or none
/// if it fails.
template <class Item, class Call>
std::vector<Item> listed(const Call& call) {
  cl_uint count = 0;
  if (call(0, nullptr, &count) != CL_SUCCESS) return {};
  std::vector<Item> items(count);
  if (count > 0 && call(count, items.data(), nullptr) != CL_SUCCESS) return {};
  return items;
}

Hardware::Kind kind_of(cl_device_id device) {
  const auto type = property<cl_device_type>(device, CL_DEVICE_TYPE);
  if ((type & CL_DEVICE_TYPE_CPU) != 0) return Hardware::Kind::processor;
  if ((type & CL_DEVICE_TYPE_GPU) == 0) return Hardware::Kind::other;
  return property<cl_bool>(device, CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE
             ? Hardware::Kind::integrated_gpu
             : Hardware::Kind::card;
}

Hardware described(cl_device_id device, cl_platform_id platform) {
  Hardware hardware;
  hardware.id = device;
  hardware.kind = kind_of(device);
  hardware.name = text_property(clGetDeviceInfo, device, CL_DEVICE_NAME);
  hardware.platform = text_property(clGetPlatformInfo, platform, CL_PLATFORM_NAME);
  hardware.driver = text_property(clGetDeviceInfo, device, CL_DRIVER_VERSION);
  const bool gpu = hardware.kind <= Hardware::Kind::integrated_gpu;
  const auto vendor = property<cl_uint>(device, CL_DEVICE_VENDOR_ID);
  hardware.intel_gpu =
      gpu && vendor == intel_vendor && hardware.platform.find("Intel") != std::string::npos;
  const auto uuid = property<std::array<unsigned char, 16>>(device, CL_DEVICE_UUID_KHR);
  if (gpu && uuid != decltype(uuid){})  // The form is that of the vendor's telemetry.
    hardware.identity = (vendor == nvidia_vendor ? "GPU-" : "") + format_uuid(uuid);
  // These are the domain, bus, device and function, where the driver has cl_khr_pci_bus_info.
  const auto pci = property<std::array<cl_uint, 4>>(device, CL_DEVICE_PCI_BUS_INFO_KHR);
  if (gpu && pci != decltype(pci){})
    hardware.pci_address = fmt::format("{:04x}:{:02x}:{:02x}.{:x}", pci[0], pci[1], pci[2], pci[3]);
  hardware.compute_units = property<cl_uint>(device, CL_DEVICE_MAX_COMPUTE_UNITS);
  hardware.memory_bytes = property<Index>(device, CL_DEVICE_GLOBAL_MEM_SIZE);
  hardware.largest_buffer_bytes = property<Index>(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  hardware.alignment = property<cl_uint>(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  hardware.group_size = static_cast<Index>(std::bit_floor(
      std::min<std::size_t>(property<std::size_t>(device, CL_DEVICE_MAX_WORK_GROUP_SIZE), 128)));
  return hardware;
}

/// Intel's driver shows the tiles of a card as devices, or else as the card's NUMA domains.
void add_with_tiles(const Hardware& card, cl_platform_id platform, std::vector<Hardware>& all) {
  std::vector<cl_device_id> tiles;
  if (card.intel_gpu) {
    tiles = listed<cl_device_id>([&](cl_uint room, cl_device_id* list, cl_uint* count) {
      constexpr std::array<cl_device_partition_property, 3> by_tile{
          CL_DEVICE_PARTITION_BY_AFFINITY_DOMAIN, CL_DEVICE_AFFINITY_DOMAIN_NUMA, 0};
      return clCreateSubDevices(card.id, by_tile.data(), room, list, count);
    });
  }
  if (tiles.empty()) all.push_back(card);
  for (std::size_t number = 0; number < tiles.size(); ++number) {
    Hardware& tile = all.emplace_back(described(tiles[number], platform));
    if (!card.identity.empty() && tile.identity == card.identity)
      tile.identity += fmt::format("/{}", number);
  }
}

std::vector<Hardware> all_hardware() {
  // conda's loader would look for drivers only in its own environment.
  setenv("OPENCL_VENDOR_PATH", "/etc/OpenCL/vendors", /*replace=*/0);
  const auto platforms = listed<cl_platform_id>(clGetPlatformIDs);
  if (platforms.empty()) {
    fail("no OpenCL driver has a device here.",
         Remedy("Install the GPU's (Intel's is intel-opencl-icd), name its .icd file in "
                "OCL_ICD_VENDORS, and check that you may open /dev/dri/render*."));
  }
  std::vector<Hardware> all;
  for (cl_platform_id platform : platforms) {
    for (cl_device_id device :
         listed<cl_device_id>([&](cl_uint room, cl_device_id* list, cl_uint* count) {
           return clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, room, list, count);
         })) {
      if (property<cl_bool>(device, CL_DEVICE_AVAILABLE) == CL_TRUE &&
          property<cl_bool>(device, CL_DEVICE_COMPILER_AVAILABLE) == CL_TRUE)
        add_with_tiles(described(device, platform), platform, all);
    }
  }
  return all;
}

std::string full_name(const Hardware& hardware) {
  return fmt::format("{} ({})", hardware.name, hardware.platform);
}

std::vector<Hardware> best_hardware(bool intel_gpu) {
  // Tiles are created once and never released. A driver's thread may release a queue after we have,
  // and PoCL then still reads the queue's device.
  static const std::vector<Hardware> present = all_hardware();
  std::vector<Hardware> devices = present;
  std::vector<std::string> names(devices.size());
  std::ranges::transform(devices, names.begin(), full_name);
  const std::string found = names.empty() ? "no device" : join(names, ", ");

  std::erase_if(devices, [&](const Hardware& device) { return intel_gpu && !device.intel_gpu; });
  if (devices.empty()) {
    fail("there is no {}; OpenCL shows {}.", intel_gpu ? "Intel GPU" : "usable device", found,
         Remedy("Install the GPU's driver, and check it with clinfo."));
  }
  if (const auto wanted = variable("RESIDUA_OPENCL_DEVICE")) {
    std::erase_if(devices, [&](const Hardware& device) {
      return lowercase(full_name(device)).find(lowercase(*wanted)) == std::string::npos;
    });
    if (devices.empty()) {
      fail("RESIDUA_OPENCL_DEVICE={} matches no such device; OpenCL shows {}.", printable(*wanted),
           found, Remedy("Give a part of a name."));
    }
  }
  // Only one platform's devices are kept, since two drivers may show the same GPU.
  const auto preference = [](const Hardware& device) {
    return std::tuple(device.kind, !device.intel_gpu, device.platform);
  };
  const auto best = preference(std::ranges::min(devices, {}, preference));
  std::erase_if(devices, [&](const Hardware& device) { return preference(device) != best; });
  return devices;
}

}  // namespace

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

Queue::Queue(Hardware hardware)
    : hardware_(std::move(hardware)),
      context_(context_of(device())),
      queue_(create_owned(finish_and_release, opening, [&](cl_int* status) {
        return clCreateCommandQueue(context(), device(), 0, status);
      })) {}

void Queue::flush() const { check(clFlush(get()), "starting kernels"); }
void Queue::finish() const { check(clFinish(get()), "running kernels"); }

std::shared_ptr<std::byte> Queue::pin(Index bytes) const {
  constexpr const char* doing = "pinning host memory";
  // Without this flag, Intel's driver also allocates the same amount on the card.
  constexpr cl_mem_flags intel_force_host_memory = cl_mem_flags{1} << 20U;
  const cl_mem_flags flags =
      CL_MEM_ALLOC_HOST_PTR | (hardware_.intel_gpu ? intel_force_host_memory : 0);
  const Owned<cl_mem> buffer = create_owned(clReleaseMemObject, doing, [&](cl_int* status) {
    return clCreateBuffer(context(), flags, bytes, nullptr, status);
  });
  cl_int status = CL_SUCCESS;
  void* host = clEnqueueMapBuffer(get(), buffer.get(), CL_TRUE, CL_MAP_READ | CL_MAP_WRITE, 0,
                                  bytes, 0, nullptr, nullptr, &status);
  check(status, doing);
  // The unmapping is queued in order, so the memory stays valid for copies that are still pending.
  return {static_cast<std::byte*>(host), [buffer, queue = queue_](std::byte* start) {
            clEnqueueUnmapMemObject(queue.get(), buffer.get(), start, 0, nullptr, nullptr);
          }};
}

Hardware choose_hardware(bool intel_gpu, int local_rank) {
  const std::vector<Hardware> devices = best_hardware(intel_gpu);
  return devices[local_rank % devices.size()];
}

Index count_gpus(bool intel_gpu) {
  const std::vector<Hardware> devices = best_hardware(intel_gpu);
  return devices.front().kind == Hardware::Kind::processor ? 0 : std::ssize(devices);
}

}  // namespace residua::opencl
