#include <cmath>

#include "base/text.h"
#include "support/patches.h"
#include "train/outcome.h"

namespace residua::testing {
namespace {

using nlohmann::json;

class Protocol : public PatchesTest {};

TEST(BestWeights, FollowTheCriterionsDirectionAndFallBackOnTheLoss) {
  const auto gains = [](const std::string& criterion) {
    Progress progress;
    std::string marks;
    for (const double value : {2, 3, 3, 1}) {
      const Scores scores{.loss = value, .metrics = {{Metric::mae, value}, {Metric::r2, value}}};
      marks += note_validation(progress, scores, criterion) ? '+' : '-';
    }
    return fmt::format("{} {} {}", marks, progress.best.value().criterion,
                       progress.validations_since_best);
  };
  EXPECT_EQ(gains("r2"), "++-- r2 2");
  EXPECT_EQ(gains("mae"), "+--+ mae 0");
  EXPECT_EQ(gains("loss"), "+--+ loss 0");
  EXPECT_EQ(gains("auc"), "+--+ loss 0");
}

TEST_F(Protocol, TheBestWeightsAreThoseOfTheBestValidation) {
  const json result = result_of(
      training(grams, "--epochs 8 --schedule constant --lr 0.3 --best-by rmse --out run"));
  double least = 1e9;
  for (const std::string& line : lines_with_text(scratch.read("run/metrics.jsonl")))
    least = std::min(least, json::parse(line)["metrics"]["rmse"].get<double>());
  EXPECT_EQ(result["best"]["value"], least);
  EXPECT_NEAR(
      result_of(std::string("eval --weights run/best.safetensors") + grams)["metrics"]["rmse"],
      least, 1e-3 * least);
}

TEST_F(Protocol, PatienceEndsARunAndMoreOfItGoesOn) {
  // Once top-1 is 100%, nothing can improve it.
  const std::string command = training(kinds, "--epochs 50 --warmup-epochs 0 --lr 0.03 ");
  const json result = result_of(command + "--patience 2 --out run");
  EXPECT_TRUE(result["stopped_by_patience"]);
  EXPECT_EQ(result["steps"], result["best"]["step"].get<int>() + 2 * 6);
  EXPECT_EQ(result_of("train --out run")["steps"], result["steps"]);
  EXPECT_EQ(step_by_step(command + "--patience 2 --out parts", "train --out parts")["steps"],
            result["steps"]);

  EXPECT_GT(result_of("train --out run --patience 3")["steps"], result["steps"]);
  result_of(command + "--patience 3 --out longer");
  EXPECT_EQ(weights_of("run"), weights_of("longer"));

  const json between =
      result_of(command + "--patience 1 --lr 0 --eval-at-steps 1,2,3,4,5,7,8,9 --no-save");
  EXPECT_EQ(between["steps"], between["best"]["step"].get<int>() + 1);
  expect_error(command + "--patience 1 --val-images 0", 2, "needs validation images");
}

TEST_F(Protocol, FoldsCoverTheTrainingImagesOnceAndResume) {
  const std::string command = training(colours, "--epochs 1 --group-column plant --folds 3 ");
  const json result = result_of(command + "--out whole");
  int images = 0;
  double sum = 0;
  double squares = 0;
  for (const json& fold : result["folds"]) {
    images += fold["val_images"].get<int>();
    const double error = fold["metrics"]["calibration_error"];
    sum += error;
    squares += error * error;
  }
  EXPECT_EQ(images, 96);
  EXPECT_NEAR(result["metrics"]["calibration_error"], sum / 3, 1e-12);
  EXPECT_NEAR(result["metrics_std"]["calibration_error"], std::sqrt((squares - sum * sum / 3) / 2),
              1e-9);
  EXPECT_EQ(json::parse(scratch.read("whole/folds.json"))["metrics"], result["metrics"]);

  EXPECT_EQ(step_by_step(command + "--out parts", "train --out parts")["metrics"],
            result["metrics"]);
  EXPECT_EQ(weights_of("parts/fold-3"), weights_of("whole/fold-3"));
  // A job array trains each fold by itself, and eval finds the same images again.
  result_of(command + "--fold 2 --out single");
  EXPECT_EQ(weights_of("single"), weights_of("whole/fold-2"));
  EXPECT_NEAR(
      result_of("eval --weights single --data patches.csv --group-column plant --folds 3 --fold 2")
          ["val_loss"],
      result["folds"][1]["val_loss"], 1e-4);
  EXPECT_EQ(run("report whole").exit_code, 0);
}

TEST_F(Protocol, AJobArraysFoldsAreCompletedAlikeOrRefused) {
  const std::string command = training(kinds, "--steps 1 --folds 3 --std 0.5 --precision bf16 ");
  result_of(command + "--lr 0.5 --fold 1 --out array/fold-1");
  EXPECT_EQ(result_of("train --out array")["folds"].size(), 3);
  const auto line_of = [&](int fold, const std::string& key) {
    const std::string config = scratch.read(fmt::format("array/fold-{}/config.yaml", fold));
    const std::size_t begin = config.find("\n" + key + ": ") + 1;
    return config.substr(begin, config.find('\n', begin) - begin);
  };
  for (const char* key : {"lr", "std", "precision"}) EXPECT_EQ(line_of(3, key), line_of(1, key));
  EXPECT_NE(line_of(3, "mean"), line_of(1, "mean"));

  fs::remove_all(scratch.path() / "array/fold-2");
  result_of(command + "--lr 0.1 --fold 2 --out array/fold-2");
  expect_error("train --out array", 2, "lr is 0.5 in fold 1 and 0.1 in fold 2");
}

TEST_F(Protocol, EvalWarnsOfImagesThatTheWeightsWereTrainedOn) {
  const std::string division = " --group-column plant --fold 1 --folds 3";
  result_of(training(kinds, "--steps 1 --out run" + division));
  const std::string scoring = std::string("eval --weights run") + kinds;
  EXPECT_EQ(run(scoring + division).err, "");
  EXPECT_THAT(run(scoring + "--folds 3 --fold 1").err,
              HasSubstr("give --fold 1 --folds 3 --group-column plant"));
  EXPECT_THAT(run(scoring + "--split test").err, HasSubstr("may be too narrow"));
  EXPECT_EQ(run(scoring + "--split train --group-column plant").err, "");

  const auto interval = [&](const std::string& flags) {
    return result_of(scoring + flags)["intervals"]["top1"];
  };
  EXPECT_NEAR(interval("--val-images 640 --val-repeat")[1], interval("")[1], 0.05);
}

TEST_F(Protocol, LessPatienceEndsARunWithAValidation) {
  const std::string command =
      training(kinds, "--epochs 9 --steps-per-epoch 1 --lr 0 --eval-every 2 --out run");
  for (int start = 0; start < 6; ++start) EXPECT_EQ(run(command + " --time-limit 0").exit_code, 75);
  EXPECT_EQ(result_of(command + " --patience 1")["val_images"], 32);
}

TEST_F(Protocol, AFolderOfFoldsTakesNoOtherRun) {
  const std::string command = training(kinds, "--steps 1 ");
  result_of(command + "--folds 2 --out folds");
  expect_error(command + "--folds 3 --out folds", 2, "already holds another run");
  expect_error(command + "--lr 0.5 --out folds", 2, "already holds another run");
  expect_error(command + "--folds 2 --fold 1 --out folds", 2, "holds all folds");

  result_of(command + "--out single");
  expect_error(command + "--folds 2 --out single", 2, "holds a single run");
  scratch.write("mine/folds.json", "[1, 2]\n");
  expect_error(command + "--folds 2 --out mine", 2, "is not a JSON result");
  result_of(command + "--out mine");
  expect_error(command + "--folds 2 --export model", 2, "--folds trains several");
}

}  // namespace
}  // namespace residua::testing
