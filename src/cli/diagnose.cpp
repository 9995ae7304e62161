#include "base/error.h"
#include "base/files.h"
#include "cli/command.h"
#include "diagnose/joint_phases.h"
#include "diagnose/own_check.h"
#include "diagnose/saved.h"
#include "report/diagnosis.h"
#include "report/rows.h"
#include "train/overwriting.h"

namespace residua::cli {
namespace {

Expectations expectations_in(const RunSettings& settings) {
  const VerdictSettings& verdict = settings.verdict;
  Expectations expectations{verdict.tolerance, if_set(verdict.expect_gpus)};
  expectations.only_cpus =
      settings.device.kind != automatic_device && !backend_named(settings.device.kind).is_gpu;
  if (!verdict.baseline.empty()) expectations.baseline = read_baseline(verdict.baseline);
  return expectations;
}

int conclude(Output& output, const Diagnosis& diagnosis) {
  output.finish(diagnosis_summary(diagnosis), diagnosis_json(diagnosis), diagnosis_csv(diagnosis));
  return exit_code_for(diagnosis.verdict);
}

class DiagnosisRun {
 public:
  /// Does all that needs no other rank, so that a result is on disk even if MPI never starts.
  explicit DiagnosisRun(const Request& request)
      : request_(request),
        settings_(settings_of(request)),
        expectations_(expectations_in(settings_)),
        folder_(diagnosis_folder(if_set(settings_.output.out))),
        rank_(find_launch_environment().value_or(LaunchEnvironment{}).rank),
        console_(console_stream(settings_.output), rank_) {
    const std::optional<Baseline>& baseline = expectations_.baseline;
    const Workload work =
        choose_workload(request, baseline ? std::optional(baseline->workload) : std::nullopt);
    if (baseline) check_comparable(*baseline, work);
    // Every rank checks, because each writes its own result before it hears from the others.
    const Subject out = for_option("out", folder_.string());
    refuse_overwriting(request, {},
                       {{out, joint_result_file(folder_), OutputKind::result},
                        {out, folder_, OutputKind::result, own_results_pattern}});
    if (rank_ == 0) {
      create_folder(folder_, "out");
      check_writable(joint_result_file(folder_), "out");
      for (const char* option : {"json", "csv"}) {
        if (const auto file = request.text(option); file && file != "-")
          check_writable(*file, option);
      }
    }
    console_.print(
        row("model", fmt::format("{} in {}, batches of {} images of {} pixels", work.model,
                                 work.precision, work.batch_size, work.image_size)) +
        row("output", folder_.string()) +
        row("", "should the job be lost, residua diagnose --from reads what is there"));
    announce("each device's arithmetic and memory");
    own_ = check_own_device(settings_, work);
    if (own_.refused && own_.ranks == 1) fail_usage("{}", own_.failures.front());
    save(own_);
  }

  int run_with(RankSession& ranks) {
    World& world = ranks.world();
    ranks.set_stall_timeout(settings_.ranks.stall_timeout);
    Output output(request_, world);
    const PhaseHooks hooks{[this](const std::string& phase) { announce(phase); },
                           [this](const Evidence& own) { save(own); },
                           [this](const ClusterEvidence& all) { std::ignore = save_all(all); },
                           output.console().sink()};
    const ClusterEvidence evidence = run_joint_phases(settings_, world, own_, expectations_, hooks);
    return std::stoi(
        world.from_leader([&] { return std::to_string(conclude(output, save_all(evidence))); }));
  }

 private:
  [[nodiscard]] Diagnosis save_all(const ClusterEvidence& evidence) const {
    Diagnosis diagnosis = judge(evidence, expectations_);
    diagnosis.folder = folder_.string();
    write_file_atomically(joint_result_file(folder_), {diagnosis_json(diagnosis)});
    return diagnosis;
  }

  void announce(const std::string& phase) { console_.print(row("checking", phase)); }

  // A node that cannot write must not end the others' diagnosis.
  void save(const Evidence& own) {
    Expectations alone = expectations_;
    // One rank of several may be shown only its own GPU.
    if (own.working_gpus >= alone.gpus.value_or(0) || (own.ranks > 1 && own.working_gpus == 1))
      alone.gpus.reset();
    alone.of_one_rank = own.ranks > 1;
    // What the baseline says of a node's GPUs takes all of the node's ranks to judge.
    if (alone.baseline && alone.of_one_rank) alone.baseline->hardware.clear();
    Diagnosis diagnosis = judge({{own}}, alone);
    diagnosis.folder = folder_.string();
    try {
      create_folder(folder_, "out");
      write_file_atomically(own_result_file(folder_, own), {diagnosis_json(diagnosis)});
    } catch (const Error& error) {
      if (!std::exchange(warned_, true))
        console_.sink()(event::Warning{error.what(), /*of_one_rank=*/true});
    }
  }

  Request request_;
  RunSettings settings_;
  Expectations expectations_;
  std::filesystem::path folder_;
  int rank_;
  Console console_;
  Evidence own_;
  bool warned_ = false;
};

}  // namespace

int diagnose_command(const Invocation& invocation) {
  const RunSettings settings = invocation.settings();
  if (!settings.verdict.from.empty()) {
    Request request = invocation.request;
    request.erase("out");  // Nothing is written there.
    refuse_overwriting(request, own_result_files(settings.verdict.from));
    Output output(request);
    return conclude(output, judge_saved(settings.verdict.from, expectations_in(settings)));
  }
  std::optional<DiagnosisRun> run;
  const ExitStatus own_part = exit_status_of([&] {
    run.emplace(invocation.request);
    return 0;
  });
  // Others may still be at their own checks, or waiting for one that hangs.
  return run_with_other_ranks(own_part, 2 * own_check_timeout(settings.ranks.stall_timeout) + 60,
                              [&](RankSession& ranks) { return run.value().run_with(ranks); });
}

}  // namespace residua::cli
