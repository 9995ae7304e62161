// How an assessment is shown as text, JSON and CSV.
#include "report/scores.h"

#include <gmock/gmock.h>

#include "base/json.h"
#include "objective/simulation.h"

namespace residua::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

/// The first class has a name that a spreadsheet would run, and the last has no image.
ScoreSheet small_classified_sheet() {
  ScoreSheet sheet(Task::classify, {"=cat", "dog\x1b", "eel"}, 4);
  const std::vector<double> first{0, -1000, -1000};
  const std::vector<double> tied{-1000, 0, 0};
  sheet.add(3, tied, {1}, 0.5);
  sheet.add(0, first, {0}, 0.25);
  sheet.add(1, first, {0}, 0.25);
  sheet.add(2, tied, {0}, 3);
  return sheet;
}

ScoreSheet small_regression_sheet() {
  ScoreSheet sheet(Task::regression, {"mass, g", "age"}, 2);
  sheet.add(0, std::vector{1.5, -2.0}, {0, std::vector{1.0, std::nan("")}}, 1);
  sheet.add(1, std::vector{2.5, 7.0}, {0, std::vector{3.0, 4.0}}, 2);
  return sheet;
}

TEST(ScoresRows, LeadWithTheHeadline) {
  using enum Metric;
  Scores scores{1000, 0, 0.3781, {{top1, 0.867}, {top5, 0.997}}};
  EXPECT_EQ(scores_rows(scores),
            "accuracy  top-1 86.70%, top-5 99.70%, loss 0.3781, on 1,000 images\n");
  scores = {20, 1, 1, {{top1, 0.9}, {balanced_accuracy, 0.5}, {auc, 0.75}}, balanced_accuracy};
  EXPECT_EQ(scores_rows(scores),
            "accuracy  balanced accuracy 50.00%, top-1 90.00%, loss 1.0000, on 20 images\n"
            "          AUC 0.7500\n"
            "skipped   1 damaged image\n");
  EXPECT_EQ(scores_rows({2, 0, 1, {{mae, 1234.4}, {r2, -0.5}}, mae}),
            "score     MAE 1234, loss 1.0000, on 2 images\n          R² -0.5000\n");
}

TEST(AssessmentSummary, ShowsEachClassAndWhyThereAreNoIntervals) {
  const std::string text = assessment_summary(assess(small_classified_sheet()));
  EXPECT_THAT(text, HasSubstr("      0       3   66.67%     2     1     0  =cat\n"));
  EXPECT_THAT(text, ContainsRegex("=cat +3 +100.00% +66.67% +80.00% +0.8333 +0.9167\n"));
  EXPECT_THAT(text, ContainsRegex("eel +0 +- +- +- +- +-\n"));
  EXPECT_THAT(text, ContainsRegex("value\nbalanced accuracy +83.33%\ntop-1 +75.00%\n"));
  EXPECT_THAT(text, HasSubstr("intervals none from 4 images; they need at least 5\n"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

TEST(AssessmentSummary, ShowsTheWorstOfManyAndTheIntervals) {
  std::vector<double> scales(40);
  std::iota(scales.begin(), scales.end(), 1);
  scales[7] = 1000;
  const Simulated sample = simulate({Task::regression, scales, 2, 1, 4}, 10, 1);
  Assessment assessment = assess(sample.sheet);
  add_intervals(assessment, sample.sheet, sample.groups);
  assessment.names[0] = "best";
  assessment.names[7] = "worst";
  const std::string text = assessment_summary(assessment);
  EXPECT_THAT(
      text, ContainsRegex("The targets that fared worst:\ntarget +images +MAE +RMSE +R²\nworst "));
  EXPECT_THAT(text, Not(HasSubstr("best")));
  EXPECT_THAT(text, ContainsRegex("95% interval\nMAE +[0-9.]+ +[0-9.]+ to [0-9.]+\n"));
  EXPECT_THAT(text, HasSubstr("intervals by a bootstrap of 10 groups\n"));
}

TEST(AssessmentFields, KeepTheReleasedKeysAndHoldThumbnailsAsBase64) {
  Assessment assessment = assess(small_classified_sheet());
  const Json fields = assessment_fields(assessment);
  EXPECT_EQ(fields["per_class"][0]["top1"], 2.0 / 3);
  EXPECT_EQ(fields["per_class"][2].dump(), R"({"label":"eel","images":0,"top1":null})");
  EXPECT_EQ(fields["mistakes"].dump(),
            R"([{"sample":2,"path":null,"true":"=cat","predicted":"dog\u001b",)"
            R"("probability":0.5,"thumbnail":null}])");
  for (const auto& [bytes, text] : std::vector<std::pair<Bytes, std::string>>{
           {{'f'}, "Zg=="}, {{'f', 'o'}, "Zm8="}, {{0xff, 0xd8, 0xff, 0xfb}, "/9j/+w=="}}) {
    assessment.mistakes[0].thumbnail = bytes;
    EXPECT_EQ(assessment_fields(assessment)["mistakes"][0]["thumbnail"], text);
  }
}

TEST(AssessmentCsv, HasARowForEachClassOrTarget) {
  EXPECT_EQ(assessment_csv(assess(small_classified_sheet())),
            "label,images,top1,\"'=cat\",dog\x1b,eel\n"
            "\"'=cat\",3,0.666667,2,1,0\ndog\x1b,1,1,0,1,0\neel,0,,0,0,0\n");
  EXPECT_EQ(assessment_csv(assess(small_regression_sheet())),
            "label,images,mae,rmse,r2\n\"mass, g\",2,0.5,0.5,0.75\nage,1,3,3,\n");
}

TEST(ImageRowsCsv, FollowsTheSetAndKeepsUsersTextAsText) {
  ImageSet set{"a test"};
  set.name = [](Index image) { return "@" + std::to_string(image); };
  EXPECT_EQ(image_rows_csv(small_regression_sheet(), set),
            "path,group,loss,\"true_mass, g\",\"predicted_mass, g\",true_age,predicted_age\n"
            "\"'@0\",,1,1,1.5,,-2\n\"'@1\",,2,3,2.5,4,7\n");
  set.groups = {1, 0, 0, 0};
  set.group_names = std::make_shared<std::vector<std::string>>(std::vector<std::string>{"p", "+q"});
  EXPECT_THAT(image_rows_csv(small_classified_sheet(), set),
              ::testing::StartsWith("path,group,loss,true,predicted,true_probability,"
                                    "predicted_probability,probability_=cat,probability_dog\x1b,"
                                    "probability_eel\n"
                                    "\"'@0\",\"'+q\",0.25,\"'=cat\",\"'=cat\",1,1,1,0,0\n"
                                    "\"'@1\",p,0.25,\"'=cat\",\"'=cat\",1,1,1,0,0\n"
                                    "\"'@2\",p,3,\"'=cat\",dog\x1b,0,0.5,0,0.5,0.5\n"));
}

}  // namespace
}  // namespace residua::testing
