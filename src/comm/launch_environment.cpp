#include "comm/launch_environment.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/environment.h"
#include "base/text.h"

namespace residua {
namespace {

using enum MpiFamily;

std::optional<LaunchEnvironment> told_by(const char* launcher, const char* rank, const char* size,
                                         std::vector<MpiFamily> families) {
  const auto own = number_variable(rank);
  const auto count = size == nullptr ? std::nullopt : number_variable(size);
  if (!own || (size != nullptr && !count)) return std::nullopt;
  return LaunchEnvironment{launcher, static_cast<int>(*own),
                           count ? std::optional(static_cast<int>(*count)) : std::nullopt,
                           std::move(families)};
}

// Slurm's variables come late, because under mpirun they describe its daemons.
std::optional<LaunchEnvironment> by_mpi_launcher() {
  const bool pmix = variable("PMIX_RANK").has_value();
  const std::vector either = pmix ? std::vector{openmpi, mpich} : std::vector{mpich, openmpi};
  for (const auto& found :
       {told_by("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", {openmpi}),
        told_by("MVAPICH's launcher", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {mpich}),
        variable("MPI_LOCALRANKID") ? told_by("Hydra's mpiexec", "PMI_RANK", "PMI_SIZE", {mpich})
                                    : std::nullopt,
        variable("PMI_PORT") ? told_by("Hydra's mpiexec", "PMI_ID", nullptr, {mpich})
                             : std::nullopt,
        told_by("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", either),
        told_by("a PMI launcher", "PMI_RANK", "PMI_SIZE", either),
        told_by("Cray's PALS", "PALS_RANKID", nullptr, {mpich}),
        told_by("a PMIx launcher", "PMIX_RANK", nullptr, either)}) {
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<LaunchEnvironment> find_launch_environment() {
  if (variable("RESIDUA_ALONE")) return std::nullopt;
  std::optional<LaunchEnvironment> mpi = by_mpi_launcher();
  for (auto foreign : {told_by("torchrun or torch.distributed.launch", "RANK", "WORLD_SIZE", {}),
                       told_by("horovodrun --gloo", "HOROVOD_RANK", "HOROVOD_SIZE", {})}) {
    // Job scripts also copy MPI's numbers into these variables.
    if (!foreign || foreign->size <= 1 || (mpi && mpi->size == foreign->size)) continue;
    foreign->refusal = fmt::format(
        "{0} processes were started by {1}, which MPI cannot join, so each would train a model of "
        "its own. Use residua launch -np {0}, mpirun or srun.",
        *foreign->size, foreign->launcher);
    return foreign;
  }
  if (!mpi || mpi->size.value_or(2) <= 1) return std::nullopt;
  if (mpi->launcher == "srun" && !variable("PMIX_RANK") && !variable("PMI_RANK") &&
      !variable("PMI_CONTROL_PORT")) {
    mpi->refusal =
        "srun started several tasks without a way for MPI to join them. Add --mpi=pmix for Open "
        "MPI or --mpi=pmi2 for MPICH, or use residua launch. For independent runs, set "
        "RESIDUA_ALONE=1.";
  }
  return mpi;
}

LocalPlace find_local_place() {
  if (!find_launch_environment()) return {};
  for (const auto& [rank, size] :
       {std::pair("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE"),
        std::pair("MV2_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_SIZE"),
        std::pair("MPI_LOCALRANKID", "MPI_LOCALNRANKS"),
        std::pair("PALS_LOCAL_RANKID", "PALS_LOCAL_SIZE"),
        std::pair("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE")}) {
    const auto own = number_variable(rank);
    if (!own) continue;
    // Slurm's is such as "4(x2),3", and the first count serves.
    const std::string counts = variable(size).value_or("");
    const auto count = parse_integer(counts.substr(0, counts.find_first_of("(,")));
    return {static_cast<int>(*own), static_cast<int>(std::max(count.value_or(1), *own + 1))};
  }
  return {};
}

std::string job_identity() {
  std::vector<std::string> parts;
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "RESIDUA_ATTEMPT", "PMIX_NAMESPACE"}) {
    if (const auto part = variable(name)) parts.push_back(*part);
  }
  // Under mpirun, a step is only that of its daemons, which rank 0's host may lack.
  const auto launch = by_mpi_launcher();
  if (launch && launch->launcher == "srun") parts.push_back(variable("SLURM_STEP_ID").value_or(""));
  return join(parts, "-");
}

void leave_launcher() {
  if (!by_mpi_launcher()) return;
  constexpr std::array marks{"PMI_",       "PMIX_",           "PALS_",         "HYDI_",
                             "MPI_LOCAL",  "MV2_COMM_WORLD_", "PRTE_LAUNCHED", "OMPI_",
                             "SLURM_STEP", "SLURM_PROCID",    "SLURM_LOCALID", "SLURM_CPU_BIND"};
  // Those that a user sets, but for the ones by which Open MPI 4 finds its job.
  constexpr std::array settings{"PMIX_MCA_", "OMPI_MCA_", "OMPI_ALLOW_"};
  constexpr std::array job_settings{"OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix"};
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const auto begins = [&](const char* start) { return text.starts_with(start); };
    if (std::ranges::any_of(marks, begins) &&
        (std::ranges::none_of(settings, begins) || std::ranges::any_of(job_settings, begins))) {
      names.emplace_back(text.substr(0, text.find('=')));
    }
  }
  for (const std::string& name : names) unsetenv(name.c_str());
  // The step that this process is in holds the job's resources.
  setenv("SLURM_OVERLAP", "1", 1);
  // It may be bound to one core. The job's control group still limits it.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

}  // namespace residua
