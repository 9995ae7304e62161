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

/// Hosts in the order given, each once. A host that was named again has the sum of its slots.
using HostList = std::vector<HostSlots>;

inline constexpr Index max_ranks = 1'000'000;

/// Parses "a:4,b:4". Errors name `origin`, the flag that gave the text.
[[nodiscard]] HostList parse_hosts(std::string_view text, const std::string& origin);
/// Reads lines of the form "a slots=4", "a:4" or "a", as Open MPI, MPICH and PBS write them.
[[nodiscard]] HostList read_hostfile(const std::filesystem::path& file);

[[nodiscard]] Index total_slots(const HostList& hosts);
/// Places `ranks` ranks by filling each host's slots in turn. Too few slots are a usage error.
[[nodiscard]] HostList first_slots(const HostList& hosts, Index ranks);
/// Places `ranks` ranks as evenly as possible over the hosts, whatever their slots.
[[nodiscard]] HostList spread_over(const HostList& hosts, Index ranks);
/// Formats the hosts as parse_hosts() reads them.
[[nodiscard]] std::string format_hosts(const HostList& hosts);
/// Formats names without their domains as Slurm does, as in "gpu[007,010-012],login".
[[nodiscard]] std::string slurm_host_list(const std::vector<std::string>& hosts);

}  // namespace residua
