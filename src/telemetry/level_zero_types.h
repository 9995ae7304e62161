#pragma once

#include <array>
#include <cstdint>

// The records of Level Zero's zes_api.h that we read. Only the tests' stand-in needs that header.
namespace residua::zes {

using Handle = void*;

inline constexpr int device_lost = 0x70000001;
inline constexpr int requires_reset = 0x70000006;
inline constexpr int uninitialized = 0x78000001;

/// Begins each record that names its type.
template <std::uint32_t type>
struct Header {
  std::uint32_t structure_type = type;
  void* next = nullptr;
};

struct DeviceProperties {
  Header<0x1> header;
  Header<0x3> core_header;
  std::array<std::uint32_t, 6> identifiers;
  std::array<std::uint64_t, 7> sizes;
  std::array<std::uint8_t, 16> uuid;
  std::array<char, 256> name;
  std::uint32_t tiles;
  std::array<char, 64> serial, board, brand, model, vendor, driver_version;
};

/// The start of the properties of an engine group, a clock or a thermometer.
template <std::uint32_t type>
struct PartProperties {
  Header<type> header;
  std::uint32_t kind;
  std::uint8_t on_tile;
  std::array<std::uint32_t, 8> rest;
};

using EngineProperties = PartProperties<0x5>;
using ClockProperties = PartProperties<0x9>;
using ThermometerProperties = PartProperties<0x14>;

struct PowerProperties {
  Header<0xd> header;
  std::uint8_t on_tile;
  std::array<std::uint32_t, 5> rest;
};

/// A counter of microjoules or of active microseconds, with the time at which it was read.
struct Count {
  std::uint64_t value = 0;
  std::uint64_t microseconds = 0;
};

struct SustainedLimit {
  std::uint8_t enabled;
  std::int32_t milliwatts;
  std::int32_t interval;
};

struct MemoryState {
  Header<0x1e> header;
  std::uint32_t health;
  std::uint64_t free;
  std::uint64_t size;
};

struct ClockState {
  Header<0x1b> header;
  double volts, request, tdp, efficient, actual;
  std::uint32_t throttle_reasons;
};

struct ProcessState {
  Header<0x16> header;
  std::uint32_t pid;
  std::uint64_t bytes;
  std::uint64_t shared_bytes;
  std::uint32_t engines;
};

}  // namespace residua::zes
