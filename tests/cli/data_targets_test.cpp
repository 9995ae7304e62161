// The flags for targets and folds, as far as they go without training.
#include "config/defaults.h"
#include "support/program.h"
#include "train/input.h"

namespace residua::testing {
namespace {

class TargetFlags : public ProgramTest {
 protected:
  /// Of the 24 images, the last four are for testing. Each patient has two.
  TargetFlags() {
    std::string table = "image,kind,spots,rot,mass,patient,part\n";
    for (int i = 0; i < 24; ++i) {
      scratch.write(fmt::format("{}.png", i), encode_png(noise_image(8, 8, 3, i)));
      table += fmt::format("{}.png,{},{},{},{}.5,p{},{}\n", i, i % 2 == 0 ? "fern" : "moss", i % 2,
                           i == 0 ? "" : std::to_string(i / 12), i, i / 2, i < 20 ? 0 : 2);
    }
    scratch.write("t.csv", table);
  }

  /// Returns the names of the images that a command would validate on, or score.
  [[nodiscard]] std::vector<std::string> scored(Command command, const std::string& flags,
                                                Task task,
                                                const std::vector<std::string>& known = {}) const {
    DataSettings settings = settings_of(request_for(command, "split-column part " + flags)).data;
    settings.path = scratch.path() / "t.csv";
    settings.task = task;
    const ImageSet set = open_data(settings, command, {}, known).validation.value();
    EXPECT_EQ(set.task, command == Command::predict ? Task::classify : task);
    EXPECT_EQ(std::ssize(set.targets), set.size() * set.targets_per_image());
    std::vector<std::string> names(set.size());
    for (Index i = 0; i < set.size(); ++i) names[i] = fs::path(set.name(i)).stem();
    return names;
  }
};

TEST_F(TargetFlags, DataCheckDescribesTheTargets) {
  const std::string check = "data check t.csv --split-column part ";
  EXPECT_EQ(result_of(check + "--label-column kind")["task"], "classify");
  const nlohmann::json labels = result_of(check + "--task multilabel");
  EXPECT_EQ(labels["task"], "multilabel");
  EXPECT_EQ(labels["splits"]["train"]["targets"][1],
            (nlohmann::json{{"name", "rot"}, {"missing", 1}, {"positives", 8}, {"negatives", 11}}));
  EXPECT_THAT(run(check + "--task multilabel").out,
              HasSubstr("rot: 8 positive (42.1%); 1 missing"));
  const std::string mass = check + "--task regression --label-column mass";
  EXPECT_EQ(result_of(mass)["splits"]["val"]["targets"][0],
            (nlohmann::json{
                {"name", "mass"}, {"missing", 0}, {"min", 20.5}, {"max", 23.5}, {"mean", 22}}));
  EXPECT_THAT(run(mass).out, HasSubstr("mass: 0.5 to 19.5, mean 10"));
}

TEST_F(TargetFlags, ValDataTakesTheTrainingSplitsTargets) {
  scratch.write("a.csv", "image,tags\n0.png,sea lion;gull\n1.png,tern\n");
  scratch.write("b.csv", "image,tags\n2.png,sea lion\n");
  const std::string check = "data check a.csv --task multilabel --val-data b.csv";
  const nlohmann::json targets = result_of(check)["splits"]["val"]["targets"];
  ASSERT_EQ(targets.size(), 3U);
  for (const auto& target : targets)
    EXPECT_EQ(target["positives"], target["name"] == "sea lion" ? 1 : 0);
  scratch.write("b.csv", "image,tags\n2.png,seal\n");
  expect_error(check, 3, "the tag \"seal\" is not among the 3 targets of the training split");
}

TEST_F(TargetFlags, EvalAndPredictFindTheImagesThatTrainingHeldOut) {
  using Names = std::vector<std::string>;
  for (const auto& [task, columns, known] : {std::tuple{Task::classify, "kind", Names()},
                                             {Task::multilabel, "rot,spots", {"rot", "spots"}},
                                             {Task::regression, "mass", {"mass"}}}) {
    const std::string named = fmt::format("label-column {} ", columns);
    const std::string own = known.empty() ? named : "";
    for (const std::string flags : {"folds 5 fold 2", "val-split 0.2"}) {
      const Names held = scored(Command::train, fmt::format("{}seed 7 {}", named, flags), task);
      EXPECT_EQ(held.size(), 4U);
      EXPECT_EQ(scored(Command::eval, own + flags, task, known), held);
      EXPECT_EQ(scored(Command::predict, own + flags, task, known), held);
      EXPECT_EQ(scored(Command::eval, own + flags + " split train", task, known).size(), 16U);
      EXPECT_THAT(scored(Command::eval, own + flags + " split test val-images 3", task, known),
                  ElementsAre("20", "21", "22"));
    }
  }
}

TEST_F(TargetFlags, ThatCannotHoldAreRefused) {
  const std::string check = "data check t.csv --label-column kind ";
  expect_error(check + "--folds 3", 2, "Add --fold with a number from 1 to 3");
  expect_error(check + "--fold 1", 2, "--folds");
  expect_error(check + "--folds 3 --fold 4", 2, "there are only 3 folds");
  expect_error(check + "--folds 3 --fold 1 --val-split 0.2", 2, "--folds and --val-split");
  expect_error(check + "--folds 3 --fold 1 --val-data t.csv", 2, "--folds and --val-data");
  expect_error(check + "--folds 13 --fold 1", 3, "has 12 groups for training");
  expect_error("data pack t.csv --task multilabel --out records", 2, "one class an image");
  expect_error("train --task multilabel", 2, "the bundled sample has only classes");
  expect_error("train --data t.csv --task regression --sampling balanced", 2,
               "no classes to balance");
}

}  // namespace
}  // namespace residua::testing
