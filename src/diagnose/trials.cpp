#include "diagnose/trials.h"

#include "base/binary.h"
#include "base/error.h"
#include "base/machine.h"
#include "base/text.h"
#include "bench/benchmark.h"
#include "comm/cores.h"
#include "diagnose/links.h"
#include "diagnose/peers.h"
#include "diagnose/probe.h"
#include "engine/device.h"
#include "train/input.h"

namespace residua {
namespace {

class Trials {
 public:
  Trials(const RunSettings& settings, World& world, Evidence own, const Expectations& expectations,
         const TrialHooks& hooks)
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
    take_place();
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
    for (const std::string& text : world_.gather(text_of(evidence_json(own_), -1)))
      all_.devices.push_back(evidence_from(Json::parse(text)));
  }

  /// Refuses what is the user's fault, before the long part.
  void check_start() {
    share_evidence();
    if (std::ranges::all_of(all_.devices, &Evidence::refused))
      fail_usage("{}", all_.devices.front().failures.front());
    const std::vector<std::string> plans = world_.gather(
        fmt::format("{} {} {} {}", settings_.length.duration, settings_.verdict.rounds,
                    settings_.data.path.empty(), expectations_.tolerance));
    if (std::ranges::count(plans, plans.front()) < world_.size())
      fail_usage("the ranks differ in their flags.", Remedy("Give all the same."));
    give_up_shared_gpus(all_.devices);
    own_ = all_.devices[world_.rank()];
    if (!settings_.data.path.empty())
      world_.leader_first([&] {
        std::ignore = open_data(settings_.data, Command::bench, notices_to(hooks_.sink));
      });
  }

  /// A device that gives out is a finding, and its rank goes on keeping the others company.
  void trying(const std::function<void()>& work) {
    if (!own_.failures.empty()) return;
    try {
      const ActivityScope stepping(world_, Activity::stepping);
      work();
    } catch (const Error& error) {
      own_.failures.push_back(fmt::format("gave out under load: {}", error.what()));
    }
  }

  void take_place() {
    if (world_.size() > 1) {
      const CoreAssignment assignment = assign_cores(world_, /*bind=*/threads_ == unset);
      if (assignment.warning) hooks_.sink(event::Warning{*assignment.warning});
      local_rank_ = assignment.local_rank;
      if (threads_ == unset) threads_ = computing_threads(assignment.share.threads);
    }
    trying([&] {
      const ActivityScope preparing(world_, Activity::unhurried);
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
    // At most 120 figures, and a sign of life twice a second.
    const Stopwatch clock;
    while (own_.failures.empty() && clock.seconds() < seconds) {
      std::vector<double> speeds;
      for (const Stopwatch part; own_.failures.empty() && part.seconds() <= seconds / 120;)
        trying([&] { speeds.push_back(probe_->time(probe_seconds, own_)); });
      if (!speeds.empty()) own_.soak.push_back(mean_of(speeds));
    }
  }

  void time_rounds() {
    constexpr Index least_rounds = 5;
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
        trying([&] {
          speeds[0] = probe_->time(probe_seconds, own_);
          if (probe_->running_share()) running.push_back(probe_->running_share().value());
        });
      }
      world_.barrier();
      if (on_host[world_.hosts()[world_.rank()]] > 1)
        trying([&] { speeds[1] = probe_->time(probe_seconds, own_); });
      if (!running.empty()) own_.running_share = mean_of(running);
      add_speeds(own_, speeds);
      hooks_.save(own_);
      const std::vector<std::string> all = world_.gather(bytes_of(speeds));
      for (std::size_t rank = 0; rank < all.size(); ++rank)
        add_speeds(all_.devices[rank], number_at<std::array<double, 2>>(all[rank]));
      if (round >= least_rounds && settled()) break;
    }
  }

  static void add_speeds(Evidence& device, const std::array<double, 2>& speeds) {
    if (speeds[0] > 0) device.alone.push_back(speeds[0]);
    if (speeds[1] > 0) device.with_node.push_back(speeds[1]);
  }

  [[nodiscard]] bool settled() {
    return world_.from_leader([&] {
      const auto open = std::ranges::count(judge_devices(all_.devices, expectations_),
                                           Verdict::inconclusive, &Finding::verdict);
      return std::to_string(open);
    }) == "0";
  }

  void check_when_hot(Index threads) {
    trying([&] {
      const ActivityScope preparing(world_, Activity::unhurried);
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
    // About three seconds, and on every rank the same.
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
  const TrialHooks& hooks_;
  /// The threads of a device that works alone, or unset for all.
  Index threads_;
  int local_rank_ = 0;
  std::optional<Probe> probe_;
  ClusterEvidence all_;
};

}  // namespace

ClusterEvidence run_trials(const RunSettings& settings, World& world, Evidence own,
                           const Expectations& expectations, const TrialHooks& hooks) {
  return Trials(settings, world, std::move(own), expectations, hooks).run();
}

}  // namespace residua
