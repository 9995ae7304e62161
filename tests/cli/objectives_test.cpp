#include "base/text.h"
#include "support/patches.h"
#include "weights/model_card.h"

namespace residua::testing {
namespace {

using nlohmann::json;
using ::testing::Not;
using ::testing::StartsWith;

class Objectives : public PatchesTest {};

TEST_F(Objectives, LabelsAreLearntScoredAndPredicted) {
  const json trained = result_of(training(colours, "--epochs 10 --out run"));
  EXPECT_EQ(trained["task"], "multilabel");
  EXPECT_GT(trained["metrics"]["macro_f1"], 0.95);
  EXPECT_TRUE(trained["val_top1"].is_null());

  // The weights name the task and its columns.
  const json scored =
      result_of("eval --weights run --data patches.csv --split test --predictions rows.csv");
  EXPECT_GT(scored["metrics"]["mean_average_precision"], 0.95);
  EXPECT_EQ(scored["intervals"].size(), scored["metrics"].size());
  EXPECT_EQ(lines_with_text(scratch.read("rows.csv")).size(), 33);

  const json predicted = result_of(
      "predict --weights run --csv p.csv images/0.png images/2.png images/3.png")["predictions"];
  EXPECT_EQ(predicted[0]["top"].size(), 0);
  EXPECT_EQ(predicted[1]["top"][0]["label"], "blue");
  EXPECT_EQ(predicted[2]["top"].size(), 2);
  EXPECT_LT(predicted[1]["probabilities"]["red"], 0.5);
  EXPECT_THAT(scratch.read("p.csv"), StartsWith("path,probability_red,probability_blue\n"));
}

TEST_F(Objectives, NumbersAreLearntInTheirOwnUnits) {
  const json trained = result_of(training(grams, "--epochs 15 --out run"));
  EXPECT_GT(trained["metrics"]["r2"], 0.9);
  // The targets' deviation is about 58, so an error in standardised units would be below 1.
  EXPECT_GT(trained["metrics"]["mae"], 1);
  EXPECT_LT(trained["metrics"]["mae"], 15);
  const std::string table = scratch.read("patches.csv");
  const double truth =
      std::stod(table.substr(table.find('\n', table.find("images/131.png")) - 4, 4));
  EXPECT_NEAR(
      result_of("predict --weights run images/131.png")["predictions"][0]["values"]["grams"], truth,
      40);
  EXPECT_THAT(run("predict --weights run images/131.png").out,
              StartsWith("images/131.png\tgrams\t1"));
  // A release that knows only format 1 must refuse these weights, and not take them for a
  // classifier.
  EXPECT_EQ(SafetensorsFile::read(scratch.path() / "run/model.safetensors")
                .metadata()
                .at("residua.format_version"),
            "2");
}

TEST_F(Objectives, EachTaskResumesToTheSameWeightsUnderMixing) {
  for (const std::string data : {colours, grams}) {
    const std::string command =
        training(data, "--epochs 2 --mixup 0.4 --cutmix 1 --accumulate 2 --ema 0.9");
    const json whole = result_of(command + " --out whole");
    EXPECT_EQ(step_by_step(command + " --out parts", "train --out parts")["metrics"],
              whole["metrics"]);
    EXPECT_EQ(weights_of("parts"), weights_of("whole"));
    EXPECT_EQ(result_of("train --out parts")["metrics"], whole["metrics"]);
    for (const char* folder : {"whole", "parts"}) fs::remove_all(scratch.path() / folder);
  }
}

TEST_F(Objectives, TargetsInOtherUnitsGetANewHead) {
  result_of(training(grams, "--steps 1 --out run"));
  const std::string tuning = training(grams, "--steps 1 --weights run --no-save");
  EXPECT_THAT(run(tuning).out, Not(HasSubstr("new, for")));
  std::string table;
  for (const std::string& line : lines_with_text(scratch.read("patches.csv")))
    table += line + (std::isdigit(line.back()) != 0 ? "e-3\n" : "\n");
  scratch.write("patches.csv", table);
  EXPECT_THAT(run(tuning).out, HasSubstr("new, for 1 regression target"));
}

TEST_F(Objectives, ARunWithOtherTargetsIsAnotherRun) {
  result_of(training(grams, "--steps 2 --out run"));
  std::string table = scratch.read("patches.csv");
  table[table.find('\n', table.find("images/1.png")) - 4] = '2';
  scratch.write("patches.csv", table);
  expect_error("train --out run", 2, "already holds another run");
}

TEST_F(Objectives, EveryOutputMayReplaceItsOwnEarlierFile) {
  for (const std::string data : {kinds, colours, grams}) {
    fs::remove_all(scratch.path() / "run");
    result_of(training(data, "--steps 1 --out run"));
    for (int time = 0; time < 2; ++time) {
      result_of("eval --weights run --csv a.csv --predictions b.csv" + data);
      result_of("predict --weights run --csv c.csv --embeddings d.npy images/0.png");
    }
  }
  scratch.write("mine.npy", npy_of("<f4", "(1, 1)", "1234"));
  expect_error("predict --weights run --embeddings mine.npy images/0.png", 2,
               "is not a file of embeddings");
  for (const char* header : {"path,predicted_grams,note\n", "path,true_age\n",
                             "path,predicted_x,true_x\n", "path,group\n"}) {
    scratch.write("mine.csv", header);
    expect_error("predict --weights run --csv mine.csv images/0.png", 2, "is not a table");
  }
}

TEST_F(Objectives, ClassesThatAreNumbersWithoutAZeroArePredicted) {
  for (int i = 0; i < 16; ++i)
    scratch.write(fmt::format("grades/{}/{}.png", 3 + 4 * (i % 2), i),
                  scratch.read(fmt::format("images/{}.png", i)));
  result_of("train --data grades --steps 1 --out run");
  EXPECT_THAT(
      result_of("predict --weights run images/0.png")["predictions"][0]["label"].get<std::string>(),
      ::testing::AnyOf("3", "7"));
}

TEST_F(Objectives, APreviewWordsEachImagesTargets) {
  const json labels = result_of(std::string("data preview --batch-size 64") + colours)["labels"];
  EXPECT_THAT(labels.get<std::vector<std::string>>(),
              ::testing::IsSupersetOf({"(none)", "red", "blue", "red|blue"}));
}

TEST_F(Objectives, WhatATaskCannotDoIsRefused) {
  result_of(training(grams, "--steps 1 --out run"));
  for (const auto& [command, words] : std::vector<std::pair<std::string, std::string>>{
           {training(grams, "--label-smoothing 0.1"), "no meaning for --task regression"},
           {training(grams, "--class-weights balanced"), "expected 1 numbers"},
           {training(colours, "--target-accuracy 0.9"), "no meaning for --task multilabel"},
           {training(colours, "--train-accuracy"), "no meaning"},
           {training(colours, "--best-by mae"), "mean_average_precision"},
           {training(kinds, "--best-by top5"), "not among this run's metrics"},
           {training(colours, "--weights run --new-head=false"), "is for --task regression"},
           {"train --task regression", "no targets"},
           {"bench --task multilabel --model resnet20", "no such targets"},
           {"predict --weights run --top-k 2 images/0.png", "no meaning"},
           {"eval --weights run --task classify --data patches.csv", "is for --task regression"}}) {
    expect_error(command, 2, words);
  }
}

TEST_F(Objectives, AnImbalancedSetLeadsWithBalancedAccuracy) {
  std::string table = "path,split,kind\n";
  for (int i = 0; i < 160; ++i)
    table += fmt::format("images/{}.png,{},{}\n", i, i < 80 ? "train" : "val",
                         i % 8 == 3 ? "rare" : "common");
  scratch.write("patches.csv", table);
  const std::string out = run(training(kinds, "--epochs 1 --sampling balanced --no-save")).out;
  EXPECT_THAT(out, HasSubstr("validation balanced accuracy"));
  EXPECT_THAT(out, Not(HasSubstr("top-5")));
}

}  // namespace
}  // namespace residua::testing
