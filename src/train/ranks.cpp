#include "train/ranks.h"

#include <algorithm>

#include "base/binary.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/version.h"
#include "comm/cores.h"
#include "graph/buffers.h"
#include "train/options.h"
#include "train/recipe.h"

namespace residua {
namespace {

/// With this many cores, one is better spent on communication than on an equal share of a kernel.
constexpr int cores_to_spare_one = 12;

std::vector<Placement> gather_placements(World& world, const DeviceInfo& device,
                                         const CoreList& cores) {
  std::vector<Placement> all;
  for (const std::string& text :
       world.gather(fmt::format("{}\n{}\n{}\n{}", device.name, device.identity,
                                describe_cores(cores), device.threads))) {
    const std::vector<std::string_view> fields = split(text, '\n');
    all.push_back({world.hosts()[all.size()], std::string(fields.at(0)), std::string(fields.at(1)),
                   std::string(fields.at(2)), parse_integer(fields.at(3)).value()});
  }
  return all;
}

}  // namespace

Index computing_threads(int cores) { return cores >= cores_to_spare_one ? cores - 1 : cores; }

void refuse_shared_devices(const std::vector<Placement>& placements) {
  // Intel derives a UUID from the PCI address, so like hosts have like ones.
  std::map<std::pair<std::string, std::string>, std::size_t> user_of;
  for (std::size_t rank = 0; rank < placements.size(); ++rank) {
    const Placement& placement = placements[rank];
    const auto [first, added] =
        user_of.try_emplace({placement.host, placement.device_identity}, rank);
    if (added || placement.device_identity.empty()) continue;
    fail_usage(
        "ranks {} and {} on {} would share one GPU ({}). Start one rank for each GPU, and let each "
        "see its own or all of the host's.",
        first->second, rank, placement.host, placement.device_identity);
  }
}

void place_rank(Job& job, Task task, int local_rank) {
  World& world = *job.world;
  if (world.size() == 1) {
    job.backend = open_device(job.config, task, job.sink, local_rank);
    job.backend->connect(world);
    return;
  }
  const Seat seat = take_seat(world, /*bind=*/!job.config.threads);
  if (seat.warning) job.sink(event::Warning{*seat.warning});
  RunConfig own = job.config;
  fill_in(own.threads, computing_threads(seat.share.threads));
  job.backend = open_device(own, task, job.sink, seat.local_rank);
  job.backend->connect(world);
  job.config.precision = own.precision;
  job.config.auto_precision = own.auto_precision;
  job.placements = gather_placements(world, job.backend->info(), seat.share.cores);
  refuse_shared_devices(job.placements);
}

void check_ranks_agree(const Job& job, Task task) {
  World& world = *job.world;
  if (world.size() == 1) return;
  std::string own =
      fmt::format("the version: {}\nthe command: {}\nthe device: {}\n{}", program_version(),
                  static_cast<int>(task), job.backend->info().kind, recipe_of(job));
  // These do not change the result, but they decide which collectives a rank takes part in.
  for (const char* name :
       {"batch-size", "accumulate", "precision", "compress", "bucket-size", "trace", "profile",
        "untimed-steps", "checkpoint-every", "eval-every", "eval-at-steps", "no-save", "loss-scale",
        "loss-scale-interval", "kfac-placement", "kfac-worker-fraction"}) {
    own += fmt::format("{}: {}\n", name,
                       printable(option_named(name, "").print(job.config).value_or("not set")));
  }
  const std::vector<std::string> all = world.gather(own);
  for (int rank = 1; rank < world.size(); ++rank) {
    const std::string there = fmt::format("on rank {} ({})", rank, world.hosts()[rank]);
    const auto difference = first_difference(all[0], "on rank 0", all[rank], there);
    if (!difference) continue;
    throw Error(
        difference->find(" split is ") != std::string::npos ? ErrorKind::data : ErrorKind::usage,
        fmt::format("the ranks differ: {}. Give all the same flags, files and kind of device.",
                    *difference));
  }
}

void broadcast_state(Engine& engine) {
  World& world = engine.runtime().backend().world();
  if (world.size() == 1) return;
  for (const std::string_view name : buffer::lasting) {
    std::string bytes = engine.runtime().contents(name);
    if (bytes.empty()) continue;
    world.broadcast(std::as_writable_bytes(std::span(bytes)));
    engine.runtime().upload(name, 0, bytes.data(), std::ssize(bytes));
  }
}

std::uint32_t weights_checksum(Engine& engine) {
  return crc32c(engine.runtime().contents(buffer::parameters),
                crc32c(engine.runtime().contents(buffer::statistics)));
}

bool ranks_hold_the_same_weights(Engine& engine) {
  World& world = engine.runtime().backend().world();
  if (engine.spec().sharing.ranks == 1) return true;
  const std::vector<std::string> checksums = world.gather(bytes_of(weights_checksum(engine)));
  return std::ranges::count(checksums, checksums.front()) == world.size();
}

std::set<Index> skipped_by_any(World& world, const std::set<Index>& own) {
  std::set<Index> all;
  const std::vector<Index> listed(own.begin(), own.end());
  for (const std::string& bytes : world.gather(std::string(bytes_in(listed)))) {
    const auto samples = values_in<std::vector<Index>>(bytes);
    all.insert(samples.begin(), samples.end());
  }
  return all;
}

}  // namespace residua
