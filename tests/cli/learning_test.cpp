#include "config/specs.h"
#include "support/program.h"
#include "weights/safetensors.h"

namespace residua::testing {
namespace {

using nlohmann::json;
using ::testing::DoubleEq;
using ::testing::Each;

class Learning : public ProgramTest {
 protected:
  Learning() { write_data(); }

  [[nodiscard]] static std::string training(const std::string& flags) {
    return "train --data data --image-size 12 --batch-size 12 " + flags;
  }

  [[nodiscard]] std::vector<float> weights(const std::string& run, const std::string& name) const {
    return SafetensorsFile::read(scratch.path() / run / "model.safetensors").values(name);
  }
};

TEST_F(Learning, EveryOptimizerLearnsWithItsDefaults) {
  for (const std::string_view name : option_named("optimizer").type.choices) {
    const json result = result_of(training(fmt::format("--epochs 15 --optimizer {}", name)));
    EXPECT_GT(result["val_top1"], 0.9) << name;
  }
}

TEST_F(Learning, TheLossCanCountTheDecay) {
  const std::string still = training("--steps 1 --lr 0 --weight-decay 0.01 --no-decay norm,conv ");
  const double plain = result_of(still + "--out run")["train_loss"];
  double squares = 0;
  for (const char* name : {"fc.weight", "fc.bias"}) {
    for (const float value : weights("run", name)) squares += value * value;
  }
  EXPECT_NEAR(result_of(still + "--loss-with-decay --no-save")["train_loss"],
              plain + 0.005 * squares, 1e-7);
}

TEST_F(Learning, AFixedLossScaleStays) {
  const std::string flags =
      training("--steps 12 --precision fp16 --loss-scale 16777216 --no-save ");
  EXPECT_LT(result_of(flags)["skipped_steps"], 12);
  const ProgramRun fixed = run(flags + "--loss-scale-interval 0");
  EXPECT_EQ(fixed.exit_code, 1);
  EXPECT_THAT(fixed.err, HasSubstr("12 of 12 steps were skipped"));
}

TEST_F(Learning, ARunIsExtendedOnlyWhenAsked) {
  const std::string flags = training("--schedule constant --warmup-epochs 0 --train-accuracy ");
  result_of(flags + "--steps 4 --out extended");
  expect_error(flags + "--steps 8 --out extended", 2, "steps is 4 there and 8 now");
  EXPECT_EQ(result_of(flags + "--steps 8 --out extended --extend")["epochs"], 3);
  result_of(flags + "--steps 8 --out whole");
  EXPECT_EQ(weights("extended", "fc.weight"), weights("whole", "fc.weight"));
  EXPECT_THAT(scratch.read("whole/metrics.jsonl"), HasSubstr("\"train_top5\":1.0"));
  EXPECT_EQ(result_of(flags + "--steps 2 --out whole --extend")["steps"], 8);
}

TEST_F(Learning, ATargetEndsTheRunOnce) {
  const std::string command =
      training("--epochs 99 --lr 0.03 --target-accuracy 90% --eval-every 2 --out run");
  const json result = result_of(command);
  EXPECT_GE(result["val_top1"], 0.9);
  EXPECT_LT(result["epochs"], 99);
  EXPECT_EQ(result["epochs"].get<int>() % 2, 0);
  EXPECT_EQ(result["steps_to_target"], result["steps"]);
  EXPECT_EQ(result_of(command)["seconds_to_target"], result["seconds_to_target"]);
  EXPECT_TRUE(
      result_of(training("--steps 1 --lr 0 --target-accuracy 1"))["steps_to_target"].is_null());
}

TEST_F(Learning, TheAverageIsWhatIsScoredAndSaved) {
  const json averaged = result_of(training("--epochs 2 --ema 0.9 --out averaged"));
  const json plain = result_of(training("--epochs 2 --out plain"));
  EXPECT_EQ(averaged["train_loss"], plain["train_loss"]);
  EXPECT_NE(averaged["val_loss"], plain["val_loss"]);
  EXPECT_NEAR(result_of("eval --data data --weights averaged")["val_loss"], averaged["val_loss"],
              1e-5);
}

TEST_F(Learning, ClassWeightsScaleTheLoss) {
  double sum = 0;
  const std::string whole = "--batch-size 36 --steps 1 --label-smoothing 0.1 ";
  for (const char* shares : {"5,0,0", "0,1,0", "0,0,2"}) {
    sum += result_of(training(whole + "--class-weights " + shares))["train_loss"].get<double>();
  }
  EXPECT_NEAR(sum / 3, result_of(training(whole))["train_loss"], 1e-5);

  EXPECT_THAT(class_weights_of("balanced", ImageSet{"", "", {0, 0, 0, 2}, {"a", "b", "c"}}),
              ElementsAre(DoubleEq(2.0 / 3), 0, 2));
}

TEST_F(Learning, ResidualBranchesCanStartAtZero) {
  result_of(training("--model resnet18 --steps 1 --lr 0 --zero-init-residual --out run"));
  EXPECT_THAT(weights("run", "layer2.0.bn2.weight"), Each(0));
  EXPECT_THAT(weights("run", "layer2.0.downsample.1.weight"), Each(1));
}

TEST_F(Learning, OtherClassesGetANewHeadOnAFrozenBody) {
  train_briefly("first");
  for (const char* split : {"data/train/blue", "data/val/blue"})
    fs::remove_all(scratch.path() / split);
  const std::string tuning = training("--weights first --lr 0.1 --epochs 8 ");
  const json result = result_of(tuning + "--freeze body --out second");
  EXPECT_EQ(result["classes"], 2);
  EXPECT_GT(result["val_top1"], 0.85);
  for (const char* name : {"conv1.weight", "layer3.2.bn2.bias", "layer3.2.bn2.running_mean"}) {
    EXPECT_EQ(weights("second", name), weights("first", name)) << name;
  }
  EXPECT_EQ(result_of(tuning + "--new-head=false")["classes"], 3);
  expect_error(tuning + "--freeze layer4", 2, "no such layer");
  expect_error(tuning + "--freeze fc", 2, "nothing to train");
}

TEST_F(Learning, WhatWouldHaveNoEffectIsRefused) {
  for (const auto& [flags, words] : std::vector<std::pair<std::string, std::string>>{
           {"--kfac-damping 1", "belongs to --optimizer kfac"},
           {"--decay-epochs 3", "belongs to --schedule step or exponential"},
           {"--schedule step --decay-epochs 3,2", "rising numbers"},
           {"--no-decay nrom", "names nothing"},
           {"--class-weights 1,2", "3 numbers"},
           {"--freeze body", "Add --weights"},
           {"--target-accuracy 75.9", "75.9%"},
           {"--optimizer kfac --kfac-skip conv,linear", "no layer is left"},
           {"--model resnet20_v2 --zero-init-residual", "ends in a batch norm"},
           {"--config imagnet", "Did you mean imagenet?"}}) {
    expect_error(training(flags), 2, words);
  }
  EXPECT_FALSE(fs::exists(scratch.path() / "runs"));
}

TEST_F(Learning, TheImageNetRecipesRun) {
  for (const char* recipe : {"imagenet", "mlperf-lars"}) {
    EXPECT_EQ(
        result_of(training(fmt::format("--config {} --model resnet20 --steps 2", recipe)))["steps"],
        2);
  }
}

}  // namespace
}  // namespace residua::testing
