// tests/oracle/test_metrics.py compares the metrics' values with scikit-learn's.
#include "objective/assessment.h"

#include <gmock/gmock.h>

#include "base/parallel.h"
#include "objective/simulation.h"

namespace residua::testing {
namespace {

using ::testing::ElementsAre;

/// Each image has a label and then its logits.
ScoreSheet sheet_of_classes(const std::vector<std::pair<Index, std::vector<double>>>& images) {
  ScoreSheet sheet(Task::classify, std::vector<std::string>(images[0].second.size()),
                   std::ssize(images));
  for (const auto& [label, logits] : images) sheet.add(sheet.size(), logits, {label}, 0);
  return sheet;
}

/// Each image has its targets and then its outputs.
ScoreSheet sheet_of_targets(Task task,
                            const std::vector<std::array<std::vector<double>, 2>>& images,
                            Index split_size = 100) {
  ScoreSheet sheet(task, std::vector<std::string>(images[0][0].size()), split_size);
  for (const auto& [targets, outputs] : images) sheet.add(sheet.size(), outputs, {0, targets}, 0);
  return sheet;
}

Assessment with_intervals(const ScoreSheet& sheet, std::span<const std::int32_t> groups = {}) {
  Assessment assessment = assess(sheet);
  add_intervals(assessment, sheet, groups);
  return assessment;
}

std::vector<std::pair<Index, Index>> mistakes_of(const ScoreSheet& sheet) {
  std::vector<std::pair<Index, Index>> found;
  for (const Mistake& mistake : assess(sheet).mistakes)
    found.emplace_back(mistake.sample, mistake.output);
  return found;
}

TEST(Assessment, LeadsWithBalancedAccuracyIfAClassIsOverTwiceAnother) {
  std::vector<std::pair<Index, std::vector<double>>> images{
      {0, {1, 0, 0}}, {0, {0, 0, 1}}, {1, {0, 1, 0}}};
  EXPECT_EQ(assess(sheet_of_classes(images)).scores.headline, Metric::top1);
  images.push_back(images[0]);
  EXPECT_EQ(assess(sheet_of_classes(images)).scores.headline, Metric::balanced_accuracy);
}

TEST(Assessment, FallsBackOnAHeadlineThatIsDefined) {
  const auto headline = [](double target, Index split_size) {
    return assess(sheet_of_targets(Task::multilabel, {{{{target}, {1}}}}, split_size))
        .scores.headline;
  };
  EXPECT_EQ(headline(1, ScoreSheet::most_probabilities), Metric::mean_average_precision);
  EXPECT_EQ(headline(1, ScoreSheet::most_probabilities + 1), Metric::macro_f1);
  EXPECT_EQ(headline(0, 1), Metric::calibration_error);
  for (const Task task : {Task::multilabel, Task::regression}) {
    EXPECT_THAT([&] { return assess(sheet_of_targets(task, {{{{std::nan("")}, {1}}}})); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr("nothing to measure")));
  }
}

TEST(Assessment, ListsTheWorstMistakesFirst) {
  using Found = std::pair<Index, Index>;
  EXPECT_THAT(mistakes_of(sheet_of_classes({{0, {0, 1, 0}}, {0, {9, 0, 0}}, {1, {0, 0, 3}}})),
              ElementsAre(Found(2, 2), Found(0, 1)));
  const double missing = std::nan("");
  EXPECT_THAT(mistakes_of(sheet_of_targets(
                  Task::multilabel,
                  {{{{0, 1}, {1, -2}}}, {{{missing, 1}, {9, 0.1}}}, {{{0, 0}, {3, -1}}}})),
              ElementsAre(Found(2, 0), Found(0, 1)));
  // The second target's error of 1 stands out more than the first one's errors of 100.
  EXPECT_THAT(
      mistakes_of(sheet_of_targets(
          Task::regression, {{{{0, 0}, {100, 0}}}, {{{0, 0}, {100, 1}}}, {{{5, 5}, {5, 5}}}})),
      ElementsAre(Found(1, 1), Found(0, 0)));
}

TEST(Assessment, KeepsItsPlotsSmall) {
  const Assessment labels =
      assess(simulate({Task::multilabel, std::vector(15, 0.2)}, 300, 1).sheet);
  EXPECT_EQ(std::ssize(labels.mistakes), Assessment::most_mistakes);
  EXPECT_EQ(std::ssize(labels.curves), Assessment::most_plots);
  EXPECT_EQ(assess(simulate({Task::regression, {1}}, 2000, 1).sheet).scatter.at(0).size(), 500);
}

TEST(ScoreSheet, KeepsLittleOfEachImageOfImageNet) {
  ScoreSheet sheet(Task::classify, std::vector<std::string>(1000), 50'000);
  sheet.add(0, std::vector<double>(1000), {7}, 0);
  EXPECT_LT(sheet.packed().size(), 100);
}

TEST(ScoreSheet, GivesTheSameResultsOnAnyRanksAndThreads) {
  const int threads = thread_count();
  constexpr Index images = 60;
  for (const Task task : {Task::classify, Task::multilabel, Task::regression}) {
    for (const Index split_size : {images, ScoreSheet::most_probabilities}) {
      const auto assess_on = [&](int ranks) {
        set_thread_count(ranks);
        std::vector sheets(ranks, ScoreSheet(task, {"a", "b", "c"}, split_size));
        Random random(1, Purpose::synthetic);
        for (Index image = 0; image < images; ++image) {
          const std::vector<double> outputs{random.normal(), random.normal(), random.normal()};
          const std::vector<double> targets{0, random.coin() ? 1.0 : 0.0, 1};
          sheets[image % ranks].add(image, outputs, {random.below(3), targets}, random.uniform());
        }
        std::vector<std::string> packed;
        packed.reserve(sheets.size());
        for (const ScoreSheet& sheet : sheets) packed.push_back(sheet.packed());
        if (ranks > 1) sheets[0].merge(packed);
        const Assessment all = with_intervals(sheets[0]);
        return std::tuple(all.scores.images, all.scores.loss, all.scores.metrics, all.by_class,
                          all.intervals, mistakes_of(sheets[0]));
      };
      EXPECT_EQ(assess_on(1), assess_on(3));
    }
  }
  set_thread_count(threads);
}

TEST(Intervals, LeaveRoomBelowAPerfectScore) {
  const Simulated perfect = simulate({Task::classify, {1, 1, 1}, 20, 1, 10}, 10, 1);
  const Intervals by_image = with_intervals(perfect.sheet).intervals;
  const Assessment by_group = with_intervals(perfect.sheet, perfect.groups);
  ASSERT_EQ(by_group.scores.metrics.at(Metric::top1), 1);
  for (const auto& [metric, limits] : by_image) {
    const double width = limits[1] - limits[0];
    EXPECT_GT(width, 0.015) << info_of(metric).name;
    // Without an error to go by, a whole group may fail together.
    const auto [low, high] = by_group.intervals.at(metric);
    EXPECT_GT(high - low, 3 * width) << info_of(metric).name;
  }
}

TEST(Intervals, NeedEnoughGroups) {
  for (const Index groups : {Assessment::least_groups - 1, Assessment::least_groups}) {
    const Simulated sample = simulate({Task::classify, {1, 1}, 1, 1, 20}, groups, 1);
    const Assessment assessment = with_intervals(sample.sheet, sample.groups);
    EXPECT_EQ(assessment.groups, groups);
    EXPECT_EQ(assessment.intervals.empty(), groups < Assessment::least_groups);
  }
}

/// docs/metrics.md has more cases and more trials, from tests/objective/coverage.
TEST(Intervals, CoverTheTruthAboutAsOftenAsTheySay) {
  const std::vector<std::pair<Population, Index>> cases{
      {{Task::classify, {6, 3, 1}, 1.5}, 100},
      {{Task::classify, {1, 1, 1}, 1.5, 1.5, 6, 0.8, true}, 25},
      {{Task::multilabel, {0.4, 0.15}, 1.5}, 100},
      {{Task::regression, {1, 5}}, 40},
      {{Task::regression, {1}, 2, 1, 6, 0.8}, 20}};
  Metrics sums;
  Metrics counts;
  // Threads only wait for each other on so few images.
  const int threads = thread_count();
  set_thread_count(1);
  for (const auto& [population, groups] : cases) {
    const Metrics truth = true_metrics(population, 60'000, 1);
    // Each of a regression's metrics occurs in fewer cases, and its trials cost less.
    const Index trials = population.task == Task::regression ? 250 : 100;
    for (const auto& [metric, share] : coverage_of(population, truth, groups, trials)) {
      EXPECT_GE(share, 0.89) << name_of(population.task) << ": " << info_of(metric).name;
      sums[metric] += share;
      ++counts[metric];
    }
  }
  set_thread_count(threads);
  // The calibration error's interval is known to be wider than it need be.
  sums.erase(Metric::calibration_error);
  for (const auto& [metric, sum] : sums)
    EXPECT_NEAR(sum / counts[metric], 0.955, 0.035) << info_of(metric).name;
}

}  // namespace
}  // namespace residua::testing
