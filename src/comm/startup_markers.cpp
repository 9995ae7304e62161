#include "comm/startup_markers.h"

#include <fmt/format.h>

#include <ctime>
#include <fstream>

#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

constexpr const char* markers_topic = "starts";

}  // namespace

StartupMarkers::StartupMarkers(const LaunchEnvironment& launch)
    : own_rank_(launch.rank),
      size_(launch.size.value_or(0)),
      cache_(cache_folder()),
      listed_hosts_(variable("RESIDUA_HOSTS").value_or("")),
      all_on_this_host_(number_variable("OMPI_COMM_WORLD_LOCAL_SIZE") == size_ ||
                        number_variable("MPI_LOCALNRANKS") == size_ ||
                        number_variable("SLURM_JOB_NUM_NODES") == 1) {
  std::getline(std::ifstream("/proc/self/cmdline"), job_);
  job_ += job_identity();
}

void StartupMarkers::mark_own_rank() const {
  write_cached(markers_topic, key_of(own_rank_), {std::to_string(std::time(nullptr))}, cache_);
}

std::string StartupMarkers::describe_missing(double seconds) const {
  constexpr std::size_t max_named = 8;
  const double since = static_cast<double>(std::time(nullptr)) - seconds;
  std::vector<std::string> missing;
  for (int rank = 0; rank < size_ && missing.size() < max_named; ++rank) {
    const auto when = parse_real(read_cached(markers_topic, key_of(rank), cache_).value_or(""));
    if (rank != own_rank_ && when.value_or(0) < since)
      missing.push_back(fmt::format("rank {}{}", rank, host_suffix(rank)));
  }
  if (missing.empty())
    return "The ranks are running, but MPI cannot connect them; check the network.";
  return fmt::format("There is no sign of {}.", join(missing, ", "));
}

std::string StartupMarkers::key_of(int rank) const { return fmt::format("{} {}", job_, rank); }

std::string StartupMarkers::host_suffix(int rank) const {
  Index first = 0;
  for (const std::string_view entry : split(listed_hosts_, ',')) {
    const std::size_t colon = entry.find(':');
    first += parse_integer(entry.substr(colon + 1)).value_or(0);
    if (rank < first) return " on " + std::string(entry.substr(0, colon));
  }
  return all_on_this_host_ ? " on " + host_name() : "";
}

}  // namespace residua
