
#include "bench/benchmark.h"
#include "report/summaries.h"
#include "support/helpers.h"
#include "train/training.h"

namespace residua::testing {
namespace {

/// A processor that uses 6 J a step, and overheats in each.
class Energy : public ::testing::Test {
 protected:
  void SetUp() override {
    root.write("sys/devices/system/cpu/cpu0/topology/physical_package_id", "0");
    setenv("RESIDUA_SYSTEM_ROOT", root.path().c_str(), 1);
  }

  void TearDown() override { unsetenv("RESIDUA_SYSTEM_ROOT"); }

  void count_step() {
    ++steps;
    const auto replace = [&](const char* file, const std::string& text) {
      fs::create_directories((root.path() / file).parent_path());
      write_file_atomically(root.path() / file, {text});
    };
    replace("sys/class/powercap/intel-rapl:0/name", "package-0");
    replace("sys/class/powercap/intel-rapl:0/energy_uj", std::to_string(6'000'000 * steps));
    replace("sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count",
            std::to_string(steps));
  }

  ScratchFolder root;
  std::string flags = "model resnet20 device cpu image-size 8 batch-size 2 steps 3";
  Index steps = 0;
};

TEST_F(Energy, OfABenchmarkCoversOnlyItsTimedSteps) {
  RunSetup setup = set_up_run(request_for(Command::bench, flags), [](const Event& /*event*/) {});
  const EnergyUse unread = run_benchmark(setup).energy;
  EXPECT_EQ(unread.joules_per_image, std::nullopt);
  EXPECT_THAT(unread.throttling, ElementsAre(std::nullopt));
  count_step();
  for (const Index untimed : {0, 4}) {
    setup.settings.bench.untimed_steps = untimed;
    const BenchOutcome outcome =
        run_benchmark(setup, [&](const auto& /*step*/, const auto& /*times*/) { count_step(); });
    EXPECT_EQ(outcome.energy.joules_per_image, 3);
    EXPECT_THAT(bench_summary(outcome), HasSubstr("3.00 J an image"));
    EXPECT_THAT(bench_summary(outcome), HasSubstr("rank 0: too hot for"));
  }
}

TEST_F(Energy, OfTrainingIsPerImageTrainedOn) {
  count_step();
  flags += " data synthetic no-save true";
  RunSetup setup = set_up_run(request_for(Command::train, flags), [&](const Event& happened) {
    if (std::holds_alternative<event::StepFinished>(happened)) count_step();
  });
  EXPECT_EQ(run_training(setup).energy.joules_per_image, 3);
}

}  // namespace
}  // namespace residua::testing
