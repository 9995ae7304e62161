#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

struct HostSlots {
  std::string host;
  Index slots = 1;

  bool operator==(const HostSlots&) const = default;
};

/// In order. A host that is named again gets the sum of its slots.
using HostList = std::vector<HostSlots>;

inline constexpr Index max_ranks = 1'000'000;

/// From "a:4,b:4". Errors begin with `where`.
[[nodiscard]] HostList parse_hosts(std::string_view text, const std::string& where);
/// Lines of "a slots=4", "a:4" or "a", as Open MPI, MPICH and PBS write them.
[[nodiscard]] HostList read_hostfile(const std::filesystem::path& file);

[[nodiscard]] Index total_slots(const HostList& hosts);
/// Fills the hosts in order.
[[nodiscard]] HostList first_slots(const HostList& hosts, Index ranks);
/// Uses every host, as evenly as can be, whatever its slots.
[[nodiscard]] HostList spread_over(const HostList& hosts, Index ranks);
/// The inverse of parse_hosts().
[[nodiscard]] std::string format_hosts(const HostList& hosts);

}  // namespace residua
