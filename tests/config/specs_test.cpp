// Each option must reach the arithmetic that its help promises.
#include "config/specs.h"

#include "config/defaults.h"
#include "data/synthetic.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

constexpr Index steps_an_epoch = 10;

/// Resolves a run of 10 epochs at batch 100 and a learning rate of 1.
RunSettings settings_with(const std::string& flags) {
  const Splits data{synthetic_set(1000), std::nullopt};
  return resolve_settings(request_for(Command::train, "batch-size 100 lr 1 " + flags), {data, {}});
}

double rate_with(const std::string& flags, Index step) {
  return schedule_of(settings_with(flags), steps_an_epoch).rate_at(step);
}

TEST(Specs, TheScheduleFollowsItsOptions) {
  const std::string flat = "schedule constant warmup-epochs ";
  EXPECT_DOUBLE_EQ(rate_with(flat + "0 scale-lr 25", 0), 4);
  EXPECT_DOUBLE_EQ(rate_with(flat + "1 warmup-lr 0.5", 4), 0.75);
  EXPECT_DOUBLE_EQ(rate_with(flat + "1 warmup-lr 0.5 tensorflow-schedule on", 0), 0.5);

  const std::string halving =
      "warmup-epochs 0 schedule exponential decay-epochs 2 decay-factor 0.5";
  EXPECT_DOUBLE_EQ(rate_with(halving, 30), std::pow(0.5, 1.5));
  EXPECT_DOUBLE_EQ(rate_with(halving + " staircase on", 30), 0.5);
  EXPECT_DOUBLE_EQ(rate_with(halving + " final-lr 0.2", 99), 0.2);

  const std::string polynomial = "warmup-epochs 0 schedule polynomial decay-power ";
  EXPECT_NEAR(rate_with(polynomial + "1", 50), 0.5, 0.011);
  EXPECT_DOUBLE_EQ(rate_with(polynomial + "3", 50), std::pow(rate_with(polynomial + "1", 50), 3));
}

TEST(Specs, KfacFollowsItsOptions) {
  const UpdateSpec spec = update_of(
      settings_with("optimizer kfac kfac-kl-clip 0.25 kfac-factor-decay 0.5 kfac-damping 1 "
                    "kfac-damping-epochs 2 kfac-damping-factor 0.1 "
                    "kfac-factor-interval 2 kfac-interval-epochs 3 kfac-interval-factor 4"),
      steps_an_epoch);
  const Kfac& kfac = spec.kfac.value();
  EXPECT_EQ(spec.rule.kl_clip, 0.25);
  EXPECT_EQ(kfac.factor_decay, 0.5);
  EXPECT_EQ(kfac.damping_changes.applied_to(kfac.damping, 19), 1);
  EXPECT_EQ(kfac.damping_changes.applied_to(kfac.damping, 20), 0.1);
  EXPECT_TRUE(kfac.gathers_at(28) && !kfac.gathers_at(30) && kfac.gathers_at(32));
  EXPECT_THAT(
      error_from(ErrorKind::usage, [] { settings_with("optimizer kfac kfac-damping-factor 0.1"); }),
      HasSubstr("belongs to --kfac-damping-epochs."));
}

TEST(Specs, OneOptimizersDefaultsDoNotLeakIntoAnother) {
  const op::UpdateRule sgd = update_of(settings_with("seed 1"), steps_an_epoch).rule;
  EXPECT_THAT((std::array{sgd.trust, sgd.kl_clip, sgd.epsilon, sgd.square_decay}),
              ::testing::Each(0));
}

}  // namespace
}  // namespace residua::testing
