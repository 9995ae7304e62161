// What a node's hardware is made of, and the errors that it has counted. No reading needs root.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "base/machine.h"

namespace residua {

/// This maps the names below, which are also JSON keys, to readings. One that cannot be read is
/// absent, which is never the same as zero.
using Health = std::map<std::string, double>;

namespace health {
inline constexpr const char* processors = "host_processors";
inline constexpr const char* host_memory = "host_memory_bytes";
inline constexpr const char* host_corrected = "host_ecc_corrected";
inline constexpr const char* host_uncorrected = "host_ecc_uncorrected";
/// The total rate of the InfiniBand, Omni-Path and RoCE ports that are active.
inline constexpr const char* fabric_rate = "host_fabric_bits_per_second";

inline constexpr const char* gpu_memory = "gpu_memory_bytes";
inline constexpr const char* ecc_enabled = "ecc_enabled";
/// A GPU's ECC errors count from when its driver was loaded, and its remapped rows over its life.
inline constexpr const char* corrected = "ecc_corrected";
inline constexpr const char* uncorrected = "ecc_uncorrected";
inline constexpr const char* remapped_rows = "remapped_rows";
/// This is 1 if a bad row, or before Ampere a bad page, stays in use until the GPU is reset.
inline constexpr const char* remap_pending = "remap_pending";
inline constexpr const char* remap_failed = "remap_failed";
inline constexpr const char* pcie_width = "pcie_width";
inline constexpr const char* pcie_max_width = "pcie_max_width";
inline constexpr const char* pcie_replays = "pcie_replays";
inline constexpr const char* nvlinks_up = "nvlinks_up";
inline constexpr const char* nvlink_errors = "nvlink_errors";
}  // namespace health

[[nodiscard]] Health read_host_health(const std::filesystem::path& root = system_root());

/// Returns the host's readings, with those of the GPU that has a back end's identity, if any.
[[nodiscard]] Health read_health(const std::string& gpu_identity);

/// Names the maker of each accelerator on the PCI bus, whether or not it has a driver. Integrated
/// graphics and the adapter that shows the console are none.
[[nodiscard]] std::vector<std::string> accelerators_on_the_bus(
    const std::filesystem::path& root = system_root());

/// Returns a warning if an all-reduce between hosts ran at the speed of TCP although they have a
/// faster fabric, and otherwise empty text.
[[nodiscard]] std::string tcp_speed_warning(double bytes_per_second, const Health& host);

}  // namespace residua
