#include "comm/roll_call.h"

#include <fmt/format.h>

#include <ctime>
#include <fstream>

#include "base/cache.h"
#include "base/environment.h"
#include "base/machine.h"
#include "base/text.h"

namespace residua {
namespace {

constexpr const char* topic = "starts";

/// From what `residua launch` says, or from the launcher's word that all ranks are here.
std::string host_of(int rank, int size) {
  const std::string listed = variable("RESIDUA_HOSTS").value_or("");
  Index first = 0;
  for (const std::string_view entry : split(listed, ',')) {
    const std::size_t colon = entry.find(':');
    first += parse_integer(entry.substr(colon + 1)).value_or(0);
    if (rank < first) return " on " + std::string(entry.substr(0, colon));
  }
  const bool all_here = number_variable("OMPI_COMM_WORLD_LOCAL_SIZE") == size ||
                        number_variable("MPI_LOCALNRANKS") == size ||
                        number_variable("SLURM_JOB_NUM_NODES") == 1;
  return all_here ? " on " + host_name() : "";
}

}  // namespace

RollCall::RollCall(LaunchEnvironment launch) : launch_(std::move(launch)) {
  std::getline(std::ifstream("/proc/self/cmdline"), key_);
  key_ += job_identity();
}

void RollCall::sign() const {
  write_cached(topic, fmt::format("{} {}", key_, launch_.rank),
               {std::to_string(std::time(nullptr))});
}

std::string RollCall::absentees(double seconds) const {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> absent;
  const int size = launch_.size.value_or(0);
  for (int rank = 0; rank < size && absent.size() < most_named; ++rank) {
    const auto when = parse_real(read_cached(topic, fmt::format("{} {}", key_, rank)).value_or(""));
    if (rank != launch_.rank &&
        when.value_or(0) < static_cast<double>(std::time(nullptr)) - seconds) {
      absent.push_back(fmt::format("rank {}{}", rank, host_of(rank, size)));
    }
  }
  if (absent.empty())
    return "The ranks are running, but MPI cannot connect them; check the network.";
  return fmt::format("There is no sign of {}.", join(absent, ", "));
}

}  // namespace residua
