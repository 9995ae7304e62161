// Lists the OpenCL devices of all platforms, and chooses one for this rank.
#include "backend/opencl/hardware.h"

#include <CL/cl_ext.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <tuple>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace residua::opencl {
namespace {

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

}  // namespace

Hardware choose_hardware(bool intel_gpu, int local_rank) {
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
  const auto standing = [](const Hardware& device) {
    return std::tuple(device.kind, !device.intel_gpu, device.platform);
  };
  const auto best = standing(std::ranges::min(devices, {}, standing));
  std::erase_if(devices, [&](const Hardware& device) { return standing(device) != best; });
  return devices[local_rank % devices.size()];
}

}  // namespace residua::opencl
