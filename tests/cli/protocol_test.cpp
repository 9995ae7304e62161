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

TEST_F(Protocol, AFolderOfFoldsTakesNoOtherRun) {
  const std::string command = training(kinds, "--steps 1 ");
  result_of(command + "--folds 2 --out folds");
  const std::string options = scratch.read("folds/folds.yaml");
  expect_error(command + "--folds 3 --out folds", 2, "already holds another run");
  expect_error(command + "--lr 0.5 --out folds", 2, "already holds another run");
  expect_error(command + "--folds 2 --fold 1 --out folds", 2, "holds all folds");
  EXPECT_EQ(scratch.read("folds/folds.yaml"), options);

  result_of(command + "--out single");
  expect_error(command + "--folds 2 --out single", 2, "holds a single run");
  scratch.write("mine/folds.yaml", "my: notes\n");
  expect_error(command + "--folds 2 --out mine", 2, "did not write it");
  expect_error(command + "--folds 2 --export model", 2, "--folds trains several");
}

}  // namespace
}  // namespace residua::testing
