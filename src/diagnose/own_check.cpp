#include "diagnose/own_check.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "base/batch_job.h"
#include "base/clock.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/forked.h"
#include "base/machine.h"
#include "base/text.h"
#include "base/version.h"
#include "bench/benchmark.h"
#include "diagnose/memory.h"
#include "diagnose/probe.h"
#include "engine/device.h"
#include "models/catalog.h"
#include "telemetry/node_sensors.h"

namespace residua {
namespace {

/// A lock on a local file, through which a node's ranks take turns before MPI can arrange that.
/// They share it while they check, and each holds it alone while it is timed.
class NodeLock {
 public:
  explicit NodeLock(double timeout)
      : timeout_(timeout),
        file_(open(fmt::format("{}/residua-turns-{}-{}", variable("TMPDIR").value_or("/tmp"),
                               getuid(), host_name())
                       .c_str(),
                   O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {}

  void lock_shared() const { take(LOCK_SH); }
  void lock_exclusive() const { take(LOCK_EX); }

 private:
  // Gives up in silence after the timeout, since a rank that hangs with the lock, or a file system
  // without locks, must not fail the others.
  void take(int kind) const {
    flock(file_.id(), LOCK_UN);
    const Stopwatch clock;
    while (flock(file_.id(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock.seconds() < timeout_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  double timeout_;
  Descriptor file_;
};

void count_gpus(Evidence& evidence) {
  evidence.accelerators = accelerators_on_the_bus();
  for (const auto& sensors : open_gpu_sensors(evidence.driver_problems)) {
    for (Index index = 0; index < sensors->count(); ++index) {
      const GpuReading gpu = sensors->read(index, Detail::power);
      if (gpu.failure.empty()) {
        ++evidence.working_gpus;
      } else if (!gpu.forbidden) {
        evidence.gpu_failures.push_back(
            fmt::format("{} GPU {}: {}", gpu.maker, index, gpu.failure));
      }
    }
  }
}

void check_arithmetic(Request request, int local_rank, Evidence& evidence) {
  request.set("steps", 1);
  request.set("untimed-steps", 1);
  RunSetup setup = set_up_alone(request, local_rank);
  const DeviceInfo device = setup.device.info();
  evidence.device_name = device.name;
  evidence.device_uuid = device.identity;
  evidence.pci_address = device.pci_address;
  evidence.threads = device.threads;
  evidence.libraries = device.libraries;
  evidence.health_before = read_health(device.identity);
  if (!device.identity.empty()) {
    // A rank that is shown only its own GPU sees that as number 0.
    if (const auto index = Meter(device.identity).gpu_index(); index && evidence.working_gpus > 1)
      evidence.label = fmt::format("GPU {}", *index);
  }
  const std::vector<Check> checks = run_benchmark(setup).checks;
  const auto wrong = std::ranges::find_if_not(checks, &Check::passed);
  if (wrong == checks.end()) return;
  evidence.failures.push_back(fmt::format(
      "wrong arithmetic in {} of {} checks, first in {}",
      std::ranges::count_if(checks, std::not_fn(&Check::passed)), checks.size(), wrong->name));
}

/// `asked_bytes` may be unset.
void check_memory(const Request& request, const LocalPlace& place, Index asked_bytes,
                  Evidence& evidence) {
  const RankDevice device = open_rank_device(request, World::alone(), no_events, place.rank);
  Backend& backend = *device.backend;
  // A card's memory is the rank's own. Of the host's, which all share, a sample must do.
  const bool is_card = !backend.info().pci_address.empty();
  const Index room = backend.available_bytes() / (is_card ? 1 : place.size);
  const Index usual = std::min(room / 10 * 9, is_card ? room : Index{512} << 20);
  if (asked_bytes > room) {
    fail_usage(for_option("test-memory", format_bytes(asked_bytes)), "only {} is free for a rank.",
               format_bytes(room), Remedy("Lower it."));
  }
  const Index bytes = if_set(asked_bytes).value_or(usual);
  if (bytes == 0) return;
  evidence.tested_memory_bytes = bytes;
  if (const Index wrong = count_memory_errors(backend, bytes); wrong > 0) {
    evidence.failures.push_back(fmt::format("its memory gave back {} wrong bytes, in a test of {}",
                                            format_count(wrong), format_bytes(bytes)));
  }
}

void check_and_time(const Request& request, const LocalPlace& place, Index memory_bytes,
                    double timeout, Evidence& evidence) {
  constexpr int timings = 5;
  const NodeLock node(timeout / 3);
  node.lock_shared();
  check_arithmetic(request, place.rank, evidence);
  check_memory(request, place, memory_bytes, evidence);
  if (!evidence.failures.empty()) return;
  evidence.checksum = reproducible_checksum(request, place.rank);
  Probe probe(set_up_alone(request, place.rank));
  node.lock_exclusive();
  for (int i = 0; i < timings; ++i) evidence.own.push_back(probe.time(probe_seconds, evidence));
}

/// Runs `work`, which adds to `evidence`, in a forked process, and copies the evidence back.
void run_forked(Evidence& evidence, double timeout, const std::function<void()>& work) {
  evidence = unpack_evidence(in_forked_process(
      [&] {
        work();
        return pack_evidence(evidence);
      },
      timeout));
}

}  // namespace

const BackendEntry& diagnosed_backend(const RunSettings& settings) {
  const BackendEntry& found = backend_named(settings.device.kind);
  const bool misses_gpus =
      settings.device.kind == automatic_device && !found.is_gpu && settings.verdict.expect_gpus > 0;
  return misses_gpus ? preferred_gpu() : found;
}

Workload choose_workload(const Request& request, const std::optional<Workload>& usual) {
  const RunSettings settings = settings_of(request);
  const BackendEntry& backend = diagnosed_backend(settings);
  if (request.is_auto("batch-size"))
    fail_usage(for_option("batch-size", "auto"), "diagnose gives every device the same work.",
               Remedy("Give a number."));
  if (settings.images.size[0] != settings.images.size[1])
    fail_usage(for_option("image-size"), "diagnose times square images.",
               Remedy("Give one number."));
  const Model& model =
      model_named(request.text("model").value_or(usual ? usual->model : "resnet50"));
  const Workload rest =
      usual.value_or(Workload{"", backend.is_gpu ? 64 : 8, model.image_size, "fp32"});
  // All devices must do the same work, so the back end decides an automatic precision and not each
  // device.
  const std::string precision = request.is_auto("precision")
                                    ? std::string(name_of(backend.usual_fastest_precision))
                                    : request.text("precision").value_or(rest.precision);
  return {model.name, if_set(settings.batch.size).value_or(rest.batch_size),
          if_set(settings.images.size[0]).value_or(rest.image_size), precision};
}

double own_check_timeout(double stall_timeout) {
  constexpr double seconds_per_rank = 30;
  return stall_timeout + seconds_per_rank * find_local_place().size;
}

Evidence check_own_device(const RunSettings& settings, const Workload& workload) {
  const LocalPlace place = find_local_place();
  Evidence evidence;
  if (const auto launch = find_launch_environment()) {
    evidence.rank = launch->rank;
    evidence.ranks = launch->size.value_or(launch->rank + 1);
  }
  evidence.host = host_name();
  evidence.processor = cpu_model_name();
  evidence.job = job_identity();
  evidence.job_id = batch_job_id().value_or("");
  evidence.commit = program_commit();
  evidence.time = seconds_since_1970();
  evidence.device = diagnosed_backend(settings).name;
  evidence.maker = diagnosed_backend(settings).maker;
  const bool on_cpu = !diagnosed_backend(settings).is_gpu;
  evidence.label = on_cpu ? "CPU" : "GPU";
  if (!on_cpu || place.size > 1) evidence.label += fmt::format(" {}", place.rank);
  evidence.workload = workload;

  // A launcher has either bound each rank to its share, or left all the same cores.
  const int share = std::clamp(online_processors() / place.size, 1, allowed_cores());
  const Index threads = evidence.ranks > 1 ? computing_threads(share) : share;
  const Request own =
      benchmark_request(evidence, if_set(settings.device.threads).value_or(threads));
  const double timeout = own_check_timeout(settings.ranks.stall_timeout);
  try {
    run_forked(evidence, std::min(timeout, 60.0), [&] { count_gpus(evidence); });
  } catch (const Error& error) {
    evidence.gpu_failures.push_back(fmt::format("the driver's sensors failed: {}", error.what()));
  }
  try {
    run_forked(evidence, timeout, [&] {
      check_and_time(own, place, settings.verdict.test_memory, timeout, evidence);
    });
  } catch (const Error& error) {
    evidence.refused = error.kind() == ErrorKind::usage;
    evidence.failures.push_back(evidence.refused ? error.what()
                                                 : fmt::format("unusable: {}", error.what()));
  }
  return evidence;
}

}  // namespace residua
