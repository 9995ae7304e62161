// Finds the MPI library at run time. Open MPI and the MPICH family differ in their binary
// interfaces, so each has a module of its own. The library must be of the launcher's family: with
// another, every process would take itself for a job of one rank.
#include "comm/mpi_link.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>

#include "base/environment.h"
#include "base/error.h"
#include "base/modules.h"
#include "base/text.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

// The symbols are global because MPI's own plug-ins look for them there.
void* load_globally(const fs::path& file) { return dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL); }

/// Returns the prefix of the MPI whose daemon started this process, perhaps through wrappers.
std::optional<fs::path> launcher_prefix() {
  for (int process = getppid(); process > 1; process = parent_of(process)) {
    std::error_code ignored;
    const fs::path program = fs::read_symlink(fmt::format("/proc/{}/exe", process), ignored);
    for (const char* start : {"prte", "orte", "hydra", "mpiexec", "mpirun"}) {
      if (program.filename().string().starts_with(start))
        return program.parent_path().parent_path();
    }
  }
  return std::nullopt;
}

std::vector<fs::path> library_candidates(const std::vector<MpiFamily>& families) {
  if (const auto given = variable("RESIDUA_MPI_LIBRARY")) return {*given};
  std::vector<std::string> names;
  for (const MpiFamily family : families) {
    if (family == MpiFamily::openmpi) {
      names.emplace_back("libmpi.so.40");
    } else {
      names.insert(names.end(), {"libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12"});
    }
  }
  std::vector<fs::path> candidates;
  // Under srun, the MPI on PATH is the one that the job script chose.
  std::optional<fs::path> prefix = launcher_prefix();
  if (const auto on_path = find_program("mpiexec"); on_path && !prefix) {
    prefix = fs::canonical(*on_path).parent_path().parent_path();
  }
  for (const char* folder : {"lib", "lib64", "lib/release"}) {
    for (const std::string& name : names) {
      if (std::error_code ignored; prefix && fs::exists(*prefix / folder / name, ignored)) {
        candidates.push_back(*prefix / folder / name);
      }
    }
  }
  candidates.insert(candidates.end(), names.begin(), names.end());
  return candidates;
}

MpiFamily family_of(void* library) {
  return dlsym(library, "ompi_mpi_comm_world") != nullptr ? MpiFamily::openmpi : MpiFamily::mpich;
}

/// Loads the launcher's MPI library, and returns the path of our module for its family.
fs::path load_mpi_library(const LaunchEnvironment& launch) {
  std::string reason;
  for (const fs::path& file : library_candidates(launch.families)) {
    void* library = load_globally(file);
    if (library == nullptr) {
      if (reason.empty()) reason = dlerror();
      continue;
    }
    const MpiFamily family = family_of(library);
    if (std::ranges::count(launch.families, family) == 0) {
      fail_usage("started by {}, which {} cannot join, being of the other family of MPI.",
                 launch.launcher, file.string(),
                 Remedy("Use that MPI's own launcher, or the launcher's own library."));
    }
    return module_path(family == MpiFamily::openmpi ? "openmpi" : "mpich");
  }
  fail_usage(
      "started by {}, but its MPI library does not load ({}).", launch.launcher, reason,
      Remedy("Load the MPI's environment module, or name the library in RESIDUA_MPI_LIBRARY."));
}

}  // namespace

std::optional<MpiFamily> installed_mpi_family() {
  for (const fs::path& file : library_candidates({MpiFamily::openmpi, MpiFamily::mpich})) {
    if (void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL)) return family_of(library);
  }
  return std::nullopt;
}

const ResiduaMpi& load_mpi(const LaunchEnvironment& launch) {
  fs::path module = variable("RESIDUA_MPI_MODULE").value_or(module_path("mpi").string());
  std::error_code ignored;
  const bool from_site = variable("RESIDUA_MPI_MODULE") || fs::exists(module, ignored);
  void* loaded = from_site ? load_globally(module) : nullptr;
  // A site's module may need the library loaded first, as not every mpicc records where that is.
  if (loaded == nullptr) {
    const fs::path ours = load_mpi_library(launch);
    if (!from_site) module = ours;
    loaded = load_globally(module);
  }
  if (loaded == nullptr) {
    fail_usage("the MPI module does not load: {}.", dlerror(),
               Remedy("Build one with this MPI's mpicc."));
  }
  decltype(&residua_mpi) entry = nullptr;
  find_symbol(loaded, "residua_mpi", entry);
  if (entry()->version < 1 || entry()->version > residua_mpi_version) {
    fail_usage(in_file(module), "is for another version of Residua.", Remedy("Build it again."));
  }
  return *entry();
}

}  // namespace residua
