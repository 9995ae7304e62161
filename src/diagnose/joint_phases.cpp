#include "diagnose/joint_phases.h"

#include <algorithm>

#include "base/binary.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "bench/benchmark.h"
#include "comm/cores.h"
#include "diagnose/probe.h"
#include "engine/device.h"
#include "train/input.h"

namespace residua {
namespace {

using NodePair = std::pair<int, int>;

/// Splits the edges of a ring of `nodes` into sets in which no node comes twice, so that each set's
/// links can be timed at once.
std::vector<std::vector<NodePair>> ring_pairings(int nodes) {
  std::vector<std::vector<NodePair>> pairings(3);
  for (int node = 0; node + 1 < nodes; ++node) pairings[node % 2].emplace_back(node, node + 1);
  if (nodes > 2) pairings[nodes % 2 == 0 ? 1 : 2].emplace_back(0, nodes - 1);
  std::erase_if(pairings, [](const auto& pairs) { return pairs.empty(); });
  return pairings;
}

/// Times all-reduces within a pair of ranks. Returns the latency, then 1 if all sums were right,
/// and then each large message's bytes a second.
std::vector<double> time_pair(World& world, RankGroup pair) {
  constexpr Index large = Index{4} << 20;
  std::vector<float> values(large);
  const auto term = [](Index i) { return static_cast<float>(i % 4093); };
  bool right = true;
  const auto exchange = [&](Index count) {
    for (Index i = 0; i < count; ++i) values[i] = term(i);
    // The first call lets both arrive, so that the second times only the network.
    float nothing = 0;
    world.start_reduce(&nothing, 1, DType::f32, /*mean=*/false, pair);
    world.wait();
    const Stopwatch clock;
    world.start_reduce(values.data(), count, DType::f32, /*mean=*/false, pair);
    world.wait();
    const double seconds = clock.seconds();
    for (Index i = 0; i < count; ++i) right = right && values[i] == 2 * term(i);
    return seconds;
  };
  exchange(large);
  std::vector<double> latencies(21);
  for (double& seconds : latencies) seconds = exchange(1);
  std::vector<double> figures{quantile(latencies, 0.5), 0};
  for (int i = 0; i < 10; ++i)
    figures.push_back(static_cast<double>(large * size_of(DType::f32)) / exchange(large));
  figures[1] = right ? 1 : 0;
  return figures;
}

/// Times MPI between each node and its two neighbours in a ring. Every rank gets the result.
std::vector<LinkTiming> time_links(World& world) {
  std::vector<int> first_ranks;
  std::set<std::string> seen;
  for (int rank = 0; rank < world.size(); ++rank) {
    if (seen.insert(world.hosts()[rank]).second) first_ranks.push_back(rank);
  }
  std::vector<LinkTiming> links;
  for (const std::vector<NodePair>& pairs : ring_pairings(static_cast<int>(first_ranks.size()))) {
    const auto own = std::ranges::find_if(pairs, [&](const NodePair& pair) {
      return first_ranks[pair.first] == world.rank() || first_ranks[pair.second] == world.rank();
    });
    const RankGroup group = world.group(static_cast<int>(own - pairs.begin()), 2);
    const std::vector<std::string> all = world.gather(std::string(
        bytes_in(own == pairs.end() ? std::vector<double>() : time_pair(world, group))));
    for (const auto& [one, other] : pairs) {
      const auto figures = values_in<std::vector<double>>(all[first_ranks[one]]);
      const auto others = values_in<std::vector<double>>(all[first_ranks[other]]);
      links.push_back({world.hosts()[first_ranks[one]], world.hosts()[first_ranks[other]],
                       figures[0], std::vector(figures.begin() + 2, figures.end()),
                       figures[1] + others[1] == 2});
    }
  }
  return links;
}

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
    share_evidence();

    if (std::ssize(world_.neighbours()) < world_.size()) enter("the network between nodes");
    all_.links = time_links(world_);
    const Evidence& first = all_.devices.front();
    const bool one_job = std::ranges::all_of(all_.devices, [&](const Evidence& device) {
      return device.failures.empty() && device.can_train_with(first);
    });
    if (one_job && world_.size() > 1) all_.together = time_together(/*with_input=*/false);
    if (one_job && !settings_.data.path.empty())
      all_.with_input = time_together(/*with_input=*/true);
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

  /// Reports the user's mistakes before the long phases begin.
  void check_start() {
    share_evidence();
    if (std::ranges::all_of(all_.devices, &Evidence::refused))
      fail_usage("{}", all_.devices.front().failures.front());
    const std::vector<std::string> plans = world_.gather(
        fmt::format("{} {} {} {}", settings_.length.duration, settings_.verdict.rounds,
                    settings_.data.path.empty(), expectations_.tolerance));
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
      const CoreAssignment assignment = assign_cores(world_, "", /*bind=*/threads_ == unset);
      if (assignment.warning) hooks_.sink(event::Warning{*assignment.warning});
      local_rank_ = world_.local_rank();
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
    std::map<std::string, int> on_host;
    int turns = 1;
    for (const std::string& host : world_.hosts()) turns = std::max(turns, ++on_host[host]);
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
      if (on_host[world_.hosts()[world_.rank()]] > 1)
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
    return run;
  }

  const RunSettings& settings_;
  World& world_;
  Evidence own_;
  const Expectations& expectations_;
  const PhaseHooks& hooks_;
  /// The threads of a device that works alone, or unset for all.
  Index threads_;
  int local_rank_ = 0;
  std::optional<Probe> probe_;
  ClusterEvidence all_;
};

}  // namespace

ClusterEvidence run_joint_phases(const RunSettings& settings, World& world, Evidence own,
                                 const Expectations& expectations, const PhaseHooks& hooks) {
  return JointPhases(settings, world, std::move(own), expectations, hooks).run();
}

}  // namespace residua
