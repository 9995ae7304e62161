#include "engine/device.h"

#include "backend/registry.h"
#include "base/binary.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/parallel.h"
#include "base/text.h"

namespace residua {
namespace {

std::vector<Placement> gather_placements(World& world, const DeviceInfo& device,
                                         const CoreList& cores) {
  std::vector<Placement> all;
  for (const std::string& packed :
       world.gather(pack_strings({device.name, device.identity, describe_cores(cores),
                                  std::to_string(device.threads)}))) {
    const std::vector<std::string> fields = unpack_strings(packed);
    all.push_back({world.hosts()[all.size()], fields.at(0), fields.at(1), fields.at(2),
                   parse_integer(fields.at(3)).value()});
  }
  return all;
}

/// Gives the CPU's kernels a pinned thread on each physical core. A core's hardware threads share
/// its vector units and its caches, so a second one helps only to decode images.
void use_physical_cores(const CoreShare& share, Index asked_threads, bool alone) {
  // Whoever sets OMP_PROC_BIND or OMP_PLACES has chosen a placement already.
  if (openmp_binds_threads()) return;
  const CoreShare own = without_sibling_threads(share);
  // Processes that each ask for a few of the cores would all be pinned to the same ones.
  if (asked_threads != unset && asked_threads != own.threads) return;
  const bool spares_one = asked_threads == unset && !alone;
  set_thread_count(spares_one ? static_cast<int>(computing_threads(own.threads)) : own.threads,
                   own.cores);
}

}  // namespace

DeviceInfo RankDevice::info() const {
  DeviceInfo device = backend->info();
  if (backend->world().size() > 1) device.libraries["MPI"] = backend->world().mpi_library();
  return device;
}

void use_threads(Index threads, const EventSink& sink) {
  const int cores = allowed_cores();
  if (threads > cores) {
    sink(event::Warning{fmt::format(
        "--threads {} is more than the {} cores that this process may use, which will be slow.",
        threads, cores)});
  }
  set_thread_count(static_cast<int>(if_set(threads).value_or(cores)));
}

Index computing_threads(int cores) {
  // From this many cores on, one does more good in the MPI thread than in a share of each kernel.
  constexpr int cores_to_spare_one = 12;
  return cores >= cores_to_spare_one ? cores - 1 : cores;
}

RankDevice open_rank_device(const Request& request, World& world, const EventSink& sink,
                            int local_rank, std::optional<Precision> earlier_precision) {
  const RunSettings settings = settings_of(request);
  const DeviceSettings& asked = settings.device;
  const bool needs_no_gpu =
      request.is_for(Command::data_bench | Command::data_preview | Command::export_model) &&
      settings.loader.decoder == Decoder::cpu;
  const DeviceRequest wanted{asked.deterministic,
                             world.size() > 1 ? world.local_rank() : local_rank, warnings_to(sink)};
  RankDevice device{asked.plan_for.empty()
                        ? open_backend(needs_no_gpu ? "cpu" : asked.kind, wanted)
                        : planning_backend(asked.kind).open_described(asked.plan_for, wanted),
                    {}};

  // The cores are chosen second, because they depend on which GPU the rank has got.
  CoreAssignment assignment;
  if (world.size() > 1) {
    assignment =
        assign_cores(world, device.backend->info().pci_address, /*bind=*/asked.threads == unset);
    if (assignment.warning) sink(event::Warning{*assignment.warning});
  }
  if (world.size() > 1 && asked.threads == unset) {
    set_thread_count(static_cast<int>(computing_threads(assignment.share.threads)));
  } else {
    use_threads(asked.threads, sink);
  }
  if (device.backend->synchronous() && !needs_no_gpu) {
    const bool alone = world.size() == 1;
    use_physical_cores(alone ? CoreShare{own_processors(), allowed_cores()} : assignment.share,
                       asked.threads, alone);
  }
  device.choice = choose_precision(request, *device.backend, earlier_precision);
  device.backend->connect(world);
  if (world.size() > 1)
    device.placements = gather_placements(world, device.backend->info(), assignment.share.cores);
  refuse_shared_devices(device.placements);
  return device;
}

void refuse_shared_devices(const std::vector<Placement>& placements) {
  // The host is part of the key: Intel derives a UUID from the PCI address, so identical hosts have
  // identical UUIDs.
  std::map<std::pair<std::string, std::string>, std::size_t> user_of;
  for (std::size_t rank = 0; rank < placements.size(); ++rank) {
    const Placement& placement = placements[rank];
    const auto [first, added] =
        user_of.try_emplace({placement.host, placement.device_identity}, rank);
    if (added || placement.device_identity.empty()) continue;
    fail_usage(
        "ranks {} and {} on {} would share one GPU ({}).", first->second, rank, placement.host,
        placement.device_identity,
        Remedy("Start one rank for each GPU, and let each see its own or all of the host's."));
  }
}

}  // namespace residua
