#include "comm/launch_environment.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "base/batch_job.h"
#include "base/environment.h"
#include "base/text.h"
#include "comm/launch/run_status.h"

namespace residua {
namespace {

using enum MpiFamily;

/// Reads the variables named `rank` and `size`. `size` is null for a launcher that sets none.
std::optional<LaunchEnvironment> from_variables(const char* launcher, const char* rank,
                                                const char* size, std::vector<MpiFamily> families) {
  const auto own = number_variable(rank);
  const auto count = size == nullptr ? std::nullopt : number_variable(size);
  if (!own || (size != nullptr && !count)) return std::nullopt;
  return LaunchEnvironment{launcher, static_cast<int>(*own),
                           count ? std::optional(static_cast<int>(*count)) : std::nullopt,
                           std::move(families)};
}

// The first match wins. Slurm comes after the MPI launchers, because under mpirun its variables
// describe mpirun's daemons and not the ranks.
std::optional<LaunchEnvironment> find_mpi_launcher() {
  const bool pmix = variable("PMIX_RANK").has_value();
  const std::vector either = pmix ? std::vector{openmpi, mpich} : std::vector{mpich, openmpi};
  auto srun = from_variables("srun", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", either);
  if (srun) srun->is_srun = true;
  for (const auto& found :
       {from_variables("Open MPI's mpirun", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                       {openmpi}),
        from_variables("MVAPICH's launcher", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", {mpich}),
        variable("MPI_LOCALRANKID")
            ? from_variables("Hydra's mpiexec", "PMI_RANK", "PMI_SIZE", {mpich})
            : std::nullopt,
        variable("PMI_PORT") ? from_variables("Hydra's mpiexec", "PMI_ID", nullptr, {mpich})
                             : std::nullopt,
        srun, from_variables("a PMI launcher", "PMI_RANK", "PMI_SIZE", either),
        from_variables("Cray's PALS", "PALS_RANKID", nullptr, {mpich}),
        from_variables("a PMIx launcher", "PMIX_RANK", nullptr, either)}) {
    if (found) return found;
  }
  return std::nullopt;
}

}  // namespace

std::optional<LaunchEnvironment> find_launch_environment() {
  if (variable("RESIDUA_ALONE")) return std::nullopt;
  std::optional<LaunchEnvironment> mpi = find_mpi_launcher();
  for (auto foreign :
       {from_variables("torchrun or torch.distributed.launch", "RANK", "WORLD_SIZE", {}),
        from_variables("horovodrun --gloo", "HOROVOD_RANK", "HOROVOD_SIZE", {})}) {
    // Job scripts also copy MPI's numbers into these variables.
    if (!foreign || foreign->size <= 1 || (mpi && mpi->size == foreign->size)) continue;
    foreign->refusal =
        Problem{.kind = ErrorKind::usage,
                .cause = Wording("{} processes were started by {}, which MPI cannot join, so each "
                                 "would train a model of its own.",
                                 *foreign->size, foreign->launcher),
                .remedy = Remedy("Use residua launch -np {}, mpirun or srun.", *foreign->size)};
    return foreign;
  }
  if (!mpi || mpi->size.value_or(2) <= 1) return std::nullopt;
  if (mpi->is_srun && !variable("PMIX_RANK") && !variable("PMI_RANK") &&
      !variable("PMI_CONTROL_PORT")) {
    mpi->refusal =
        Problem{.kind = ErrorKind::usage,
                .cause = Wording("srun started several tasks without a way for MPI to join them."),
                .remedy = Remedy("Add --mpi=pmix for Open MPI or --mpi=pmi2 for MPICH, or use "
                                 "residua launch. For independent runs, set RESIDUA_ALONE=1.")};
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
    // Where the nodes have unequally many ranks, the first count is close enough.
    const auto count = count_for_first_node(size);
    return {static_cast<int>(*own), static_cast<int>(std::max(count.value_or(1), *own + 1))};
  }
  return {};
}

std::string job_identity() {
  std::vector<std::string> parts;
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", attempt_variable, "PMIX_NAMESPACE"}) {
    if (const auto part = variable(name)) parts.push_back(*part);
  }
  // Under mpirun, the step belongs to mpirun's daemons, and rank 0's host may run none.
  const auto launch = find_mpi_launcher();
  if (launch && launch->is_srun) parts.push_back(variable("SLURM_STEP_ID").value_or(""));
  return join(parts, "-");
}

std::vector<std::string> variable_names() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry)
    names.emplace_back(*entry, std::strcspn(*entry, "="));
  return names;
}

void leave_launcher() {
  if (!find_mpi_launcher()) return;
  constexpr std::array launcher_prefixes{
      "PMI_",          "PMIX_", "PALS_",      "HYDI_",        "MPI_LOCAL",     "MV2_COMM_WORLD_",
      "PRTE_LAUNCHED", "OMPI_", "SLURM_STEP", "SLURM_PROCID", "SLURM_LOCALID", "SLURM_CPU_BIND"};
  // The user's own MPI settings stay, except for those by which Open MPI 4 finds its job.
  constexpr std::array user_prefixes{"PMIX_MCA_", "OMPI_MCA_", "OMPI_ALLOW_"};
  constexpr std::array job_prefixes{"OMPI_MCA_ess", "OMPI_MCA_orte_", "OMPI_MCA_pmix"};
  for (const std::string& name : variable_names()) {
    const auto begins = [&](const char* start) { return name.starts_with(start); };
    if (std::ranges::any_of(launcher_prefixes, begins) &&
        (std::ranges::none_of(user_prefixes, begins) ||
         std::ranges::any_of(job_prefixes, begins))) {
      unsetenv(name.c_str());
    }
  }
  // This process's Slurm step holds the job's resources, so a new step must be allowed to share
  // them.
  setenv("SLURM_OVERLAP", "1", 1);
  // The launcher may have bound this process to one core. The job's control group still limits it.
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof all);
  sched_setaffinity(0, sizeof all, &all);
}

}  // namespace residua
