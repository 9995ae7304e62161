// A run's folder that is used a second time keeps its work, and tells the truth about it.
#include "support/program.h"
#include "train/run_folder.h"

namespace residua::testing {
namespace {

class KeepingWork : public ProgramTest {
 protected:
  KeepingWork() { write_grey_levels("data/train", 6, 0), write_grey_levels("data/val", 2, 0); }

  /// Writes two classes of images that are not square.
  void write_grey_levels(const fs::path& split, Index per_class, int brighter,
                         Index width = 12) const {
    for (const int level : {40, 140}) {
      for (Index i = 0; i < per_class; ++i) {
        Image image = noise_image(8, width, 1, 100 * per_class + i);
        for (auto& pixel : image.pixels)
          pixel = static_cast<std::uint8_t>(pixel / 8 + level + brighter);
        scratch.write(split / fmt::format("{}/{}.png", level, i), encode_png(image));
      }
    }
  }

  [[nodiscard]] RunFolder folder() const { return {scratch.path() / "run"}; }

  const std::string train = "train --data data --batch-size 4 --epochs 3 --out run";
};

TEST_F(KeepingWork, WeightsWithoutACheckpointAreNotRetrainedOver) {
  result_of(train);
  const std::string weights = scratch.read("run/model.safetensors");
  for (const Index step : folder().checkpoint_steps()) fs::remove(folder().checkpoint(step));
  expect_error(train, 2, "already holds weights, but no checkpoint");
  EXPECT_TRUE(scratch.read("run/model.safetensors") == weights);
  fs::remove(folder().last_weights());
  expect_error(train, 2, "--weights run/best.safetensors");
  fs::remove(folder().checkpoints());
  expect_error("train --data data --export run", 2, "holds another run");
}

TEST_F(KeepingWork, ACheckpointComesBeforeTheFirstWeights) {
  result_of(train);
  EXPECT_THAT(folder().checkpoint_steps(), ElementsAre(3, 9));
  fs::remove_all(folder().path);
  result_of(train + " --eval-at-steps 2");
  EXPECT_THAT(folder().checkpoint_steps(), ElementsAre(2, 9));
}

TEST_F(KeepingWork, FinishedWeightsOutliveTheLossOfTheirCheckpoint) {
  result_of(train);
  const std::string weights = scratch.read("run/model.safetensors");
  fs::remove(folder().checkpoint(9));
  EXPECT_THAT(run(train + " --time-limit 0").err, HasSubstr("its last checkpoint is lost"));
  EXPECT_TRUE(scratch.read("run/model.safetensors.orig") == weights);
}

TEST_F(KeepingWork, AStoppedRunReplacesNoExport) {
  result_of(train + " --export w");
  const std::string weights = scratch.read("w/model.safetensors");
  ASSERT_EQ(run(train + " --out other --export w --time-limit 0").exit_code, 75);
  EXPECT_TRUE(scratch.read("w/model.safetensors") == weights);
}

TEST_F(KeepingWork, AnEditedCopyOfARunsConfigIsKept) {
  result_of(train);
  const std::string edited = scratch.read("run/config.yaml") + "# My notes.\n";
  scratch.write("next/config.yaml", edited);
  result_of("train --config next/config.yaml --out next --time-limit 1h");
  EXPECT_EQ(scratch.read("next/config.yaml.orig"), edited);
}

TEST_F(KeepingWork, ARunThatIsCutShortGivesTheWeightsOfItsLastStep) {
  for (int step = 0; step < 4; ++step) ASSERT_EQ(run(train + " --time-limit 0").exit_code, 75);
  const std::string of_first_epoch = scratch.read("run/model.safetensors");
  const nlohmann::json result = result_of(train + " --epochs 1 --extend");
  EXPECT_THAT(scratch.read(".err"), HasSubstr("has taken 4 steps already"));
  EXPECT_EQ(result["steps"], 4);
  EXPECT_EQ(result["val_images"], 4);
  EXPECT_FALSE(scratch.read("run/model.safetensors") == of_first_epoch);
}

TEST_F(KeepingWork, DeletedWeightsComeBackFromTheLastCheckpoint) {
  result_of(train + " --ema 0.9");
  const std::string weights = scratch.read("run/model.safetensors");
  fs::remove(folder().last_weights());
  EXPECT_EQ(result_of("train --out run")["weights"], "run/model.safetensors");
  EXPECT_THAT(scratch.read(".err"), HasSubstr("no step was left to take"));
  EXPECT_TRUE(scratch.read("run/model.safetensors") == weights);

  fs::remove(folder().last_weights());
  const ProgramRun stopped = run("train --out run --epochs 4 --extend --time-limit 0 --json -");
  EXPECT_EQ(nlohmann::json::parse(stopped.out)["weights"], nullptr);
}

TEST_F(KeepingWork, OtherImagesWithTheSameLabelsAreRefused) {
  ASSERT_EQ(run(train + " --time-limit 0").exit_code, 75);
  write_grey_levels("data/train", 6, 50);
  expect_error(train, 2, "the training split has other images now than there: 12 of 12");
  write_grey_levels("data/train", 6, 0, 16);
  expect_error(train + " --extend", 2, "12 of 12 that were sampled differ");
  write_grey_levels("data/train", 6, 0);
  write_grey_levels("data/val", 2, 50);
  expect_error(train, 2, "4 of 4 that were sampled differ. Add --extend");
}

TEST_F(KeepingWork, AMendedImageIsNoOtherDataAndThePreprocessingStays) {
  scratch.write("data/train/40/3.png", "damaged");
  const ProgramRun failed = run(train + " --batch-size 2");
  ASSERT_EQ(failed.exit_code, 3);
  ASSERT_THAT(failed.err, HasSubstr("The run is saved at step"));
  // A survey would now find no common size, and choose 32 pixels.
  scratch.write("data/train/40/3.png", encode_png(noise_image(20, 20, 1)));
  const nlohmann::json result = result_of("train --out run");
  EXPECT_EQ(result["image_shape"], nlohmann::json({8, 12, 1}));
  EXPECT_EQ(result["skipped_images"], 0);
}

TEST_F(KeepingWork, AFailureInTheMiddleOfAnAccumulatedStepLeavesNoTrace) {
  const std::string accumulating =
      train + " --batch-size 1 --accumulate 3 --epochs 1 --mean 0.5 --std 0.2";
  result_of(accumulating + " --out whole");
  for (int image = 0; image < 6; ++image) {
    const std::string file = fmt::format("data/train/40/{}.png", image);
    const std::string good = scratch.read(file);
    fs::remove_all(folder().path);
    scratch.write(file, "damaged");
    ASSERT_EQ(run(accumulating).exit_code, 3);
    scratch.write(file, good);
    result_of(accumulating);
    EXPECT_TRUE(scratch.read("run/model.safetensors") == scratch.read("whole/model.safetensors"))
        << file;
  }
}

TEST_F(KeepingWork, ImagesThatAListHasLostAreNotSkippedOnResuming) {
  std::string list;
  for (int i = 0; i < 12; ++i)
    list += fmt::format("data/train/{0}/{1}.png,c{0}\n", i < 6 ? 40 : 140, i % 6);
  scratch.write("list.csv", list);
  ASSERT_EQ(run(train + " --data list.csv --max-bad-images 5 --time-limit 0").exit_code, 75);
  fs::remove_all(scratch.path() / "data/train/40");
  expect_error("train --out run", 3, "about 6 of the 12 images");
  EXPECT_EQ(result_of("train --out run --max-bad-images 6")["skipped_images"], 6);
}

TEST_F(KeepingWork, NewValidationImagesStartTheBestScoreAnew) {
  const std::string longer = train + " --epochs 12";
  ASSERT_EQ(result_of(longer)["best_val_top1"], 1);
  const std::string best = scratch.read("run/best.safetensors");
  fs::create_directory(scratch.path() / "swapped");
  fs::copy(scratch.path() / "data/val/40", scratch.path() / "swapped/140");
  fs::copy(scratch.path() / "data/val/140", scratch.path() / "swapped/40");
  fs::copy(scratch.path() / "run", scratch.path() / "twin", fs::copy_options::recursive);
  for (const std::string flags : {" --out twin --epochs 13", ""}) {
    const nlohmann::json result =
        result_of(fmt::format("{} --extend --val-data swapped{}", longer, flags));
    EXPECT_EQ(result["val_top1"], 0) << flags;
    EXPECT_EQ(result["best_val_top1"], 0) << flags;
  }
  EXPECT_TRUE(scratch.read("run/best-until-step-36.safetensors") == best);
  EXPECT_EQ(result_of("train --out run")["best_val_top1"], 0);
}

TEST_F(KeepingWork, AValidationThatWasStoppedForIsMadeUp) {
  const std::string scoring = train + " --eval-at-steps 1";
  ASSERT_EQ(run(scoring + " --time-limit 0").exit_code, 75);
  EXPECT_THAT(run(scoring).out, HasSubstr("step 1/9  validation"));
}

TEST_F(KeepingWork, APathThatIsNotUtf8IsSavedExactly) {
  fs::rename(scratch.path() / "data", scratch.path() / "caf\xe9");
  ASSERT_EQ(run(train + " --data caf\xe9 --time-limit 0").exit_code, 75);
  EXPECT_EQ(result_of("train --out run")["steps"], 9);
  EXPECT_EQ(result_of("train --config run/config.yaml --out again")["steps"], 9);
}

TEST_F(KeepingWork, ARunThatLearntNothingSaysSo) {
  const std::string overflowing = train + " --precision fp16 --loss-scale 16777216";
  for (int round = 0; round < 2; ++round) {
    const ProgramRun done =
        run(overflowing + " --loss-scale-interval 0 --export w --json result.json");
    EXPECT_EQ(done.exit_code, 1);
    EXPECT_THAT(done.err, HasSubstr("learnt nothing: 9 of 9 steps were skipped"));
    EXPECT_THAT(done.out, ::testing::Not(HasSubstr("trained")));
  }
  EXPECT_EQ(nlohmann::json::parse(scratch.read("result.json"))["skipped_steps"], 9);
  EXPECT_FALSE(fs::exists(scratch.path() / "w/model.safetensors"));
  EXPECT_THAT(run(train + " --out still --lr 0").err, HasSubstr("no step changed a weight"));

  // The count outlives a change of precision.
  EXPECT_THAT(run(overflowing + " --out mixed --time-limit 0").out, HasSubstr("1 of 1 steps"));
  const ProgramRun resumed = run("train --out mixed --precision fp32");
  EXPECT_EQ(resumed.exit_code, 0);
  EXPECT_THAT(resumed.out, HasSubstr("1 of 3 steps skipped"));
  EXPECT_THAT(resumed.out, HasSubstr("1 of 9 steps, whose gradients overflowed"));
}

TEST_F(KeepingWork, ADeepNetworkOnATinyBatchIsNoFalseAlarm) {
  for (const std::string flags :
       {"resnet101 --batch-size 2 --forward-only", "resnet18 --batch-size 1 --forward-only",
        "resnet50 --batch-size 2"}) {
    const nlohmann::json result =
        result_of("bench --image-size 32 --precision fp16 --steps 1 --device cpu --model " + flags);
    EXPECT_EQ(result["verdict"], "pass") << flags;
  }
}

}  // namespace
}  // namespace residua::testing
