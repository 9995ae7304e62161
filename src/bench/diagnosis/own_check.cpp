#include "bench/diagnosis/own_check.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "base/clock.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/forked.h"
#include "base/machine.h"
#include "bench/benchmark.h"
#include "bench/diagnosis/probe.h"
#include "models/catalog.h"
#include "telemetry/node_sensors.h"
#include "train/ranks.h"

namespace residua {
namespace {

/// A lock on a local file, through which a node's ranks take turns before MPI can arrange it.
class NodeTurn {
 public:
  explicit NodeTurn(double patience)
      : patience_(patience),
        file_(open(fmt::format("{}/residua-turns-{}-{}", variable("TMPDIR").value_or("/tmp"),
                               getuid(), host_name())
                       .c_str(),
                   O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) {}

  void with_others() const { take(LOCK_SH); }
  void alone() const { take(LOCK_EX); }

 private:
  // A rank that hangs with the lock, or a file system without locks, must not fail the others.
  void take(int kind) const {
    flock(file_.id(), LOCK_UN);
    const Stopwatch clock;
    while (flock(file_.id(), kind | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
           clock.seconds() < patience_) {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }

  double patience_;
  Descriptor file_;
};

void count_gpus(Evidence& evidence) {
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

void check_arithmetic(RunConfig config, int local_rank, Evidence& evidence) {
  config.steps = config.untimed_steps = 1;
  Job job = lone_job(config, local_rank);
  const DeviceInfo device = job.device();
  evidence.device_name = device.name;
  evidence.device_uuid = device.identity;
  evidence.threads = device.threads;
  evidence.libraries = device.libraries;
  if (!device.identity.empty()) {
    // A rank that is shown only its own GPU sees that as number 0.
    if (const auto index = Meter(device.identity).gpu_index(); index && evidence.working_gpus > 1)
      evidence.label = fmt::format("GPU {}", *index);
  }
  const std::vector<Check> checks = run_benchmark(job).checks;
  const auto wrong = std::ranges::find_if_not(checks, &Check::passed);
  if (wrong == checks.end()) return;
  evidence.failures.push_back(fmt::format(
      "wrong arithmetic in {} of {} checks, first in {}",
      std::ranges::count_if(checks, std::not_fn(&Check::passed)), checks.size(), wrong->name));
}

void check_and_time(const RunConfig& config, int local_rank, double patience, Evidence& evidence) {
  constexpr int timings = 5;
  const NodeTurn turn(patience / 3);
  turn.with_others();
  check_arithmetic(config, local_rank, evidence);
  if (!evidence.failures.empty()) return;
  evidence.checksum = reproducible_checksum(config, local_rank);
  Probe probe(lone_job(config, local_rank));
  turn.alone();
  for (int i = 0; i < timings; ++i) evidence.own.push_back(probe.time(probe_seconds, evidence));
}

/// Does `work` on a copy of the evidence, in a forked process.
void apart(Evidence& evidence, double patience, const std::function<void()>& work) {
  evidence = evidence_from(Json::parse(in_forked_process(
      [&] {
        work();
        return text_of(evidence_json(evidence));
      },
      patience)));
}

}  // namespace

Workload choose_workload(RunConfig& config, const std::optional<Workload>& usual) {
  if (config.device.value_or(DeviceKind::automatic) == DeviceKind::automatic) {
    config.device = best_device_present();
    if (config.device == DeviceKind::cpu && config.expect_gpus > 0)
      config.device = DeviceKind::cuda;
  }
  if (config.auto_batch_size)
    fail_usage("--batch-size auto: diagnose gives every device the same work. Give a number.");
  // For the same reason, the kind of device decides the precision, and not each device for itself.
  if (config.auto_precision) {
    config.precision = config.device == DeviceKind::xpu ? Precision::bf16 : Precision::fp32;
    if (config.device == DeviceKind::cuda) config.precision = Precision::fp16;
  }
  const bool on_cpu = names_a_cpu(config);
  const Model& model = model_named(config.model.value_or(usual ? usual->model : "resnet50"));
  const Workload rest = usual.value_or(Workload{"", on_cpu ? 8 : 64, model.image_size, "fp32"});
  return {model.name, config.batch_size.value_or(rest.batch_size),
          config.image_size.value_or(rest.image_size),
          config.precision ? std::string(name_of(*config.precision)) : rest.precision};
}

double own_check_patience(const RunConfig& config) {
  constexpr double seconds_for_a_turn = 30;
  return config.stall_timeout.value_or(default_stall_timeout) +
         seconds_for_a_turn * find_local_place().size;
}

Evidence check_own_device(const RunConfig& config, const Workload& workload) {
  const LocalPlace place = find_local_place();
  Evidence evidence;
  if (const auto launch = find_launch_environment()) {
    evidence.rank = launch->rank;
    evidence.ranks = launch->size.value_or(launch->rank + 1);
  }
  evidence.host = host_name();
  evidence.job = job_identity();
  evidence.time = seconds_since_1970();
  evidence.device = name_of(config.device.value());
  const bool on_cpu = names_a_cpu(config);
  evidence.label = on_cpu ? "CPU" : "GPU";
  if (!on_cpu || place.size > 1) evidence.label += fmt::format(" {}", place.rank);
  evidence.workload = workload;

  RunConfig own = config_for(config, workload);
  // A launcher has either bound each rank to its share, or left all the same cores.
  const int share = std::clamp(online_processors() / place.size, 1, allowed_cores());
  fill_in(own.threads, evidence.ranks > 1 ? computing_threads(share) : share);
  const double patience = own_check_patience(config);
  try {
    apart(evidence, std::min(patience, 60.0), [&] { count_gpus(evidence); });
  } catch (const Error& error) {
    evidence.gpu_failures.push_back(fmt::format("the driver's sensors failed: {}", error.what()));
  }
  try {
    apart(evidence, patience, [&] { check_and_time(own, place.rank, patience, evidence); });
  } catch (const Error& error) {
    evidence.refused = error.kind() == ErrorKind::usage;
    evidence.failures.push_back(evidence.refused ? error.what()
                                                 : fmt::format("unusable: {}", error.what()));
  }
  return evidence;
}

}  // namespace residua
