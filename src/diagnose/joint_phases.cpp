#include "diagnose/joint_phases.h"

#include <algorithm>

#include "base/binary.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "bench/allreduce.h"
#include "bench/benchmark.h"
#include "comm/cores.h"
#include "diagnose/links.h"
#include "diagnose/memory.h"
#include "diagnose/probe.h"
#include "engine/device.h"
#include "train/input.h"

namespace residua {
namespace {

class JointPhases {
 public:
  JointPhases(const RunSettings& settings, World& world, Evidence own,
              const Expectations& expectations, const PhaseHooks& hooks)
      : settings_(settings),
        world_(world),
        own_(std::move(own)),
        expectations_(expectations),
        hooks_(hooks),
        threads_(settings.device.threads) {}

  ClusterEvidence run() {
    own_.rank = world_.rank();
    own_.ranks = world_.size();
    check_start();
    const Index first_threads = own_.threads;
    prepare_probe();
    const double duration = settings_.length.duration;
    if (duration > 0) soak(duration);
    time_rounds();
    probe_.reset();
    if (duration > 0) check_when_hot(first_threads);
    if (settings_.verdict.test_memory != 0) time_bandwidths();
    read_health_again();

    if (std::ssize(world_.neighbours()) < world_.size()) enter("the network between nodes");
    all_.links = time_links(world_);
    std::ranges::copy_if(all_.links, std::back_inserter(own_.links), [&](const LinkTiming& link) {
      return link.host == own_.host && world_.local_rank() == 0;
    });
    const Evidence& first = all_.devices.front();
    const bool one_job = std::ranges::all_of(all_.devices, [&](const Evidence& device) {
      return device.failures.empty() && device.can_train_with(first);
    });
    if (one_job && world_.size() > 1) all_.together = time_together(/*with_input=*/false);
    if (one_job && !settings_.data.path.empty())
      all_.with_input = time_together(/*with_input=*/true);
    read_health_again();
    all_.unfinished_phase.reset();
    own_.phases.emplace_back(last_phase);
    hooks_.save(own_);
    return all_;
  }

 private:
  void enter(const std::string& phase) {
    own_.phases.push_back(phase);
    all_.unfinished_phase = phase;
    hooks_.save(own_);
    hooks_.announce(phase);
  }

  void share_evidence() {
    all_.devices.clear();
    for (const std::string& text : world_.gather(pack_evidence(own_)))
      all_.devices.push_back(unpack_evidence(text));
  }

  void read_health_again() {
    own_.health_after = read_health(own_.device_uuid);
    share_evidence();
  }

  [[nodiscard]] Index most_ranks_on_a_host() const {
    std::map<std::string, Index> on_host;
    Index most = 1;
    for (const std::string& host : world_.hosts()) most = std::max(most, ++on_host[host]);
    return most;
  }

  /// Reports the user's mistakes before the long phases begin.
  void check_start() {
    share_evidence();
    if (std::ranges::all_of(all_.devices, &Evidence::refused))
      fail_usage("{}", all_.devices.front().failures.front());
    const std::vector<std::string> plans = world_.gather(fmt::format(
        "{} {} {} {} {}", settings_.length.duration, settings_.verdict.rounds,
        settings_.verdict.test_memory, settings_.data.path.empty(), expectations_.tolerance));
    if (std::ranges::count(plans, plans.front()) < world_.size())
      fail_usage("the ranks differ in their flags.", Remedy("Give all the same."));
    fail_shared_gpus(all_.devices);
    own_ = all_.devices[world_.rank()];
    if (!settings_.data.path.empty())
      world_.leader_first([&] {
        std::ignore = open_data(settings_.data, Command::bench, notices_to(hooks_.sink));
      });
  }

  /// Runs `work` unless the device has failed, and records an error as the device's failure.
  void use_device(const std::function<void()>& work) {
    if (!own_.failures.empty()) return;
    try {
      const ActivityScope stepping(world_, Activity::stepping);
      work();
    } catch (const Error& error) {
      own_.failures.push_back(fmt::format("gave out under load: {}", error.what()));
    }
  }

  void prepare_probe() {
    if (world_.size() > 1) {
      const CoreAssignment assignment =
          assign_cores(world_, own_.pci_address, /*bind=*/threads_ == unset);
      if (assignment.warning) hooks_.sink(event::Warning{*assignment.warning});
      if (threads_ == unset) threads_ = computing_threads(assignment.share.threads);
    }
    use_device([&] {
      const ActivityScope preparing(world_, Activity::unbounded);
      RunSetup setup = set_up_alone(benchmark_request(own_, threads_), local_rank_);
      own_.threads = setup.device.info().threads;
      own_.crowded = setup.backend().synchronous() &&
                     own_.threads * std::ssize(world_.neighbours()) > online_processors();
      probe_.emplace(std::move(setup));
    });
    share_evidence();
  }

  void soak(double seconds) {
    enter(fmt::format("all devices at full load, for {}", format_duration(seconds)));
    world_.barrier();
    // The soak is kept as at most 120 mean speeds. Each timing within one is short, so that the
    // watchdog sees progress.
    const Stopwatch clock;
    while (own_.failures.empty() && clock.seconds() < seconds) {
      std::vector<double> speeds;
      for (const Stopwatch part; own_.failures.empty() && part.seconds() <= seconds / 120;)
        use_device([&] { speeds.push_back(probe_->time(probe_seconds, own_)); });
      if (!speeds.empty()) own_.soak.push_back(mean_of(speeds));
    }
  }

  /// In each round a node's devices are timed one at a time, in an order that rotates, and then all
  /// at once. Rounds go on until no device's verdict is inconclusive, or up to --rounds.
  void time_rounds() {
    constexpr Index min_rounds = 5;
    const Index turns = most_ranks_on_a_host();
    enter(turns > 1 ? "each device alone, then each node, in rounds" : "each device, in rounds");
    std::vector<double> running;
    for (Index round = 1; round <= settings_.verdict.rounds; ++round) {
      std::array<double, 2> speeds{};
      for (int turn = 0; turn < turns; ++turn) {
        world_.barrier();
        if ((turn + round) % turns != local_rank_) continue;
        use_device([&] {
          speeds[0] = probe_->time(probe_seconds, own_);
          if (probe_->running_share()) running.push_back(probe_->running_share().value());
        });
      }
      world_.barrier();
      if (world_.neighbours().size() > 1)
        use_device([&] { speeds[1] = probe_->time(probe_seconds, own_); });
      if (!running.empty()) own_.running_share = mean_of(running);
      add_speeds(own_, speeds);
      hooks_.save(own_);
      const std::vector<std::string> all = world_.gather(bytes_of(speeds));
      for (std::size_t rank = 0; rank < all.size(); ++rank)
        add_speeds(all_.devices[rank], number_at<std::array<double, 2>>(all[rank]));
      if (round >= min_rounds && verdicts_are_settled()) break;
    }
  }

  /// `speeds` holds the speed alone and that with the node busy. Zero stands for one not taken.
  static void add_speeds(Evidence& device, const std::array<double, 2>& speeds) {
    if (speeds[0] > 0) device.alone.push_back(speeds[0]);
    if (speeds[1] > 0) device.with_node.push_back(speeds[1]);
  }

  [[nodiscard]] bool verdicts_are_settled() {
    return world_.from_leader([&] {
      const auto open = std::ranges::count(judge_devices(all_.devices, expectations_),
                                           Verdict::inconclusive, &Finding::verdict);
      return std::to_string(open);
    }) == "0";
  }

  void check_when_hot(Index threads) {
    use_device([&] {
      const ActivityScope preparing(world_, Activity::unbounded);
      if (reproducible_checksum(benchmark_request(own_, threads), local_rank_) != own_.checksum)
        own_.failures.emplace_back("its checksum changed as it grew hot");
    });
  }

  [[nodiscard]] RankDevice open_device() const {
    return open_rank_device(benchmark_request(own_, threads_), World::alone(), no_events,
                            local_rank_);
  }

  /// A node's devices take turns, since they share its memory and its bus.
  void time_bandwidths() {
    enter("the bandwidths of each device");
    own_.bandwidth_bytes = std::min(own_.tested_memory_bytes / 2, Index{256} << 20);
    const Index turns = most_ranks_on_a_host();
    for (Index turn = 0; turn < turns; ++turn) {
      world_.barrier();
      if (turn != local_rank_) continue;
      use_device([&] {
        const RankDevice device = open_device();
        Backend& backend = *device.backend;
        own_.bandwidths[bandwidth::memory] = time_memory(backend, own_.bandwidth_bytes);
        if (!backend.shares_host_memory())
          own_.bandwidths[bandwidth::upload] = time_uploads(backend, own_.bandwidth_bytes);
      });
    }
    share_evidence();
    if (!world_.has_groups()) return;
    std::vector<bool> able;
    able.reserve(all_.devices.size());
    for (const Evidence& device : all_.devices) {
      able.push_back(device.failures.empty() && device.bandwidths.contains(bandwidth::upload) &&
                     device.can_train_with(all_.devices.front()));
    }
    const Index bytes =
        std::ranges::max(all_.devices, {}, &Evidence::bandwidth_bytes).bandwidth_bytes;
    with_each_neighbour(world_, able, [&](World& pair) { time_peer(pair, bytes); });
  }

  /// Both ranks take part even if one has failed meanwhile, or the other would wait for ever.
  void time_peer(World& pair, Index bytes) {
    const RankDevice device = open_device();
    device.backend->connect(pair);
    const AllReduceTiming timing =
        time_message(*device.backend, bytes / size_of(DType::f32), bandwidth_samples);
    if (timing.wrong_sums > 0) own_.failures.emplace_back("wrong sums with a neighbouring GPU");
    std::vector<double> speeds;
    speeds.reserve(timing.samples.size());
    for (const double seconds : timing.samples)
      speeds.push_back(static_cast<double>(timing.bytes) / seconds);
    std::vector<double>& best = own_.bandwidths[bandwidth::peer];
    if (best.empty() || quantile(speeds, 0.5) > quantile(best, 0.5)) std::swap(best, speeds);
    if (!speeds.empty()) own_.bandwidths[bandwidth::slower_peer] = speeds;
  }

  JointRun time_together(bool with_input) {
    enter(with_input ? "all together, on real input" : "all together");
    if (world_.leads()) hooks_.save_all(all_);
    Request request = benchmark_request(own_, settings_.device.threads);
    if (with_input) {
      for (const char* name : {"data", "decode"})
        request.set(name, option_named(name).text_in(settings_).value());
    }
    // The steps should take about three seconds. All ranks need the same count, so all use rank 0's
    // speed.
    const Evidence& first = all_.devices.front();
    const double steps = 3 * mean_of(first.alone) / static_cast<double>(first.workload.batch_size);
    request.set("steps", std::clamp<Index>(static_cast<Index>(steps), 5, 200));
    RunSetup setup = set_up_run(request, hooks_.sink, {.world = &world_});
    const BenchOutcome outcome = run_benchmark(setup);
    JointRun run{
        static_cast<double>(setup.settings.batch.global_size) / mean_of(outcome.step_seconds),
        outcome.step_seconds,
        {},
        {}};
    for (const RankTimes& times : outcome.rank_times) run.input_seconds.push_back(times.input);
    for (const Check& check : outcome.checks) {
      if (!check.passed() && run.failures.size() < 8) run.failures.push_back(check.name);
    }
    if (world_.leads()) (with_input ? own_.with_input : own_.together) = run;
    return run;
  }

  const RunSettings& settings_;
  World& world_;
  Evidence own_;
  const Expectations& expectations_;
  const PhaseHooks& hooks_;
  /// The threads of a device that works alone, or unset for all.
  Index threads_;
  int local_rank_ = world_.local_rank();
  std::optional<Probe> probe_;
  ClusterEvidence all_;
};

}  // namespace

ClusterEvidence run_joint_phases(const RunSettings& settings, World& world, Evidence own,
                                 const Expectations& expectations, const PhaseHooks& hooks) {
  return JointPhases(settings, world, std::move(own), expectations, hooks).run();
}

}  // namespace residua
