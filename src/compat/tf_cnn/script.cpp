#include <thread>

#include "base/error.h"
#include "base/signals.h"
#include "bench/benchmark.h"
#include "compat/flag_syntax.h"
#include "compat/tf_cnn/flags.h"
#include "compat/tf_cnn/printer.h"
#include "compat/tools.h"
#include "report/json.h"
#include "train/evaluation.h"

namespace residua::compat {
namespace tf_cnn {
namespace {

class Benchmark final : public Script {
 public:
  explicit Benchmark(const Words& arguments) {
    declare_flags(flags);
    parse_as_absl(flags, arguments);
  }

  Index devices() override { return flags.count("num_gpus", 1, 1000); }

  NativeCommand translate(const Setting& setting, Words& notices) override {
    return translate_flags(flags, setting, plan_, notices);
  }

  int run(Session& session) override {
    Printer printer(plan_, session);
    printer.print_heading();
    if (plan_.mode == Mode::evaluation) return evaluate_checkpoints(session, printer);
    RunSetup setup = session.prepare([&](const Event& happened) { std::visit(printer, happened); });
    if (plan_.mode == Mode::forward_only) return infer(session, setup, printer);
    const TrainingOutcome outcome = session.train(setup);
    if (plan_.mode == Mode::training) printer.print_total();
    return exit_code_of(outcome);
  }

 private:
  int infer(Session& session, RunSetup& setup, Printer& printer) const {
    bool first = true;
    const BenchOutcome outcome =
        run_benchmark(setup, [&](const StepOutcome& step, const RankTimes& /*times*/) {
          // Step 0 is the one that is checked, and the first of the warm-up.
          if (std::exchange(first, false)) printer.begin(plan_.warmup_steps + 1);
          Hits hits;
          if (step.step > 0) hits.count(step.logits, *step.batch);
          printer.after_step(step.seconds, 0,
                             hits.over(static_cast<double>(setup.settings.batch.size)));
        });
    session.finish(bench_json(outcome));
    Session::require_pass(outcome.checks);
    printer.print_total();
    return 0;
  }

  /// The step of the newest checkpoint, or 0, as rank 0 sees it.
  Index newest_step(World& world) const {
    return std::stoll(world.from_leader([&] {
      const std::set<Index> steps = RunFolder{plan_.train_dir.value()}.checkpoint_steps();
      return std::to_string(steps.empty() ? 0 : *steps.rbegin());
    }));
  }

  int evaluate_checkpoints(Session& session, Printer& printer) const {
    World& world = session.world();
    while (true) {
      if (const Index step = newest_step(world); step > 0) {
        evaluate_checkpoint(session, printer, step);
      } else if (plan_.eval_interval == 0) {
        fail_data("Checkpoint not found in {}.", plan_.train_dir.value(),
                  Remedy("Train with this --train_dir first."));
      } else if (world.leads()) {
        session.log().notice(fmt::format("Checkpoint not found in {}", plan_.train_dir.value()));
      }
      if (plan_.eval_interval == 0) return 0;
      const ActivityScope sleeping(world, Activity::unhurried);
      for (Index second = 0; second < plan_.eval_interval; ++second) {
        std::this_thread::sleep_for(std::chrono::seconds(1));
        std::array stop{static_cast<double>(stop_requests())};
        world.sum(stop);
        if (stop[0] > 0) return stopped_early;
      }
    }
  }

  void evaluate_checkpoint(Session& session, Printer& printer, Index step) const {
    RunSetup setup = session.prepare([&](const Event& happened) { std::visit(printer, happened); },
                                     RunFolder{plan_.train_dir.value()}.checkpoint(step));
    Engine engine = setup.make_engine({Pass::inference});
    Loader loader = setup.make_loader(/*training=*/false);
    Confusion confusion{setup.card.classes};
    printer.begin_scoring();
    const Scores scores = evaluate(engine, loader, setup.sink, &confusion);
    printer.print_scores(step, scores);
    printer.print_scoring_total();
    session.finish(setup.request.has("json") ? eval_json(setup.summary(), scores, confusion) : "");
  }

  Plan plan_;
};

}  // namespace
}  // namespace tf_cnn

std::unique_ptr<Script> open_tf_cnn_benchmarks(const Words& arguments) {
  return std::make_unique<tf_cnn::Benchmark>(arguments);
}

}  // namespace residua::compat
