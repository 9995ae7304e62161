// Prints the tables of coverage in docs/metrics.md:
//   residua_coverage TRIALS [WORD]   with a word, only the cases whose names hold it
#include <fmt/format.h>

#include <cstdio>
#include <utility>

#include "objective/simulation.h"

namespace residua::testing {
namespace {

struct Case {
  std::string name;
  Population population;
  Index groups;
};

std::vector<Case> coverage_cases() {
  using enum Task;
  const auto equal = [](std::size_t classes) { return std::vector<double>(classes, 1); };
  const std::vector<double> labels{0.4, 0.2, 0.1, 0.05};
  return {{"2 classes, 30 images", {classify, equal(2), 1.3}, 30},
          {"3 classes, 50 images", {classify, equal(3), 1.7}, 50},
          {"10 classes, 500 images", {classify, equal(10), 2.2}, 500},
          {"10 classes, 500 images, calibrated", {classify, equal(10), 2.2, 1}, 500},
          {"50 classes, 400 images", {classify, equal(50), 3}, 400},
          {"Classes of 85, 10 and 5%, 200 images", {classify, {85, 10, 5}, 2}, 200},
          {"Classes of 97 and 3%, 300 images", {classify, {97, 3}, 2}, 300},
          {"Nearly perfect, 4 classes, 100 images", {classify, equal(4), 3.8}, 100},
          {"Nearly perfect, 4 classes, 500 images", {classify, equal(4), 3.8}, 500},
          {"3 classes, 5 groups of 20", {classify, equal(3), 1.7, 1.5, 20, 0.5}, 5},
          {"3 classes, 10 groups of 20", {classify, equal(3), 1.7, 1.5, 20, 0.5}, 10},
          {"3 classes, 40 groups of 10", {classify, equal(3), 1.7, 1.5, 10, 0.5}, 40},
          {"3 classes, 20 uncorrelated groups of 10", {classify, equal(3), 1.7, 1.5, 10, 0}, 20},
          {"3 classes, 30 groups of 10, each of one class",
           {classify, equal(3), 1.7, 1.5, 10, 0.5, true},
           30},
          {"Nearly perfect, 30 groups of 10, each of one class",
           {classify, equal(3), 3.5, 1.5, 10, 0.7, true},
           30},
          {"4 labels, 100 images", {multilabel, labels}, 100},
          {"4 labels, 500 images", {multilabel, labels}, 500},
          {"4 labels, 500 images, calibrated", {multilabel, labels, 2, 1}, 500},
          {"20 labels, 200 images", {multilabel, std::vector(20, 0.1)}, 200},
          {"20 labels, 200 images, calibrated", {multilabel, std::vector(20, 0.1), 2, 1}, 200},
          {"Nearly perfect, 4 labels, 200 images", {multilabel, labels, 5}, 200},
          {"4 labels, 30 groups of 10", {multilabel, labels, 2, 1.5, 10, 0.5}, 30},
          {"1 target, 20 images", {regression, {1}}, 20},
          {"1 target, 200 images", {regression, {1}}, 200},
          {"1 target, 50 images, long tails",
           {.task = regression, .shares = {1}, .long_tails = true},
           50},
          {"1 target, 500 images, long tails",
           {.task = regression, .shares = {1}, .long_tails = true},
           500},
          {"3 targets, 50 images", {regression, {1, 3, 10}}, 50},
          {"10 targets, 30 images", {regression, equal(10)}, 30},
          {"1 target, 5 groups of 20", {regression, {1}, 2, 1, 20, 0.5}, 5},
          {"1 target, 10 groups of 20", {regression, {1}, 2, 1, 20, 0.5}, 10},
          {"1 target, 40 groups of 10", {regression, {1}, 2, 1, 10, 0.5}, 40}};
}

void print_coverage(Index trials, const std::string& word) {
  std::optional<Task> task;
  for (const auto& [name, population, groups] : coverage_cases()) {
    if (name.find(word) == std::string::npos) continue;
    const std::vector<Metric> columns = metrics_of(population.task, /*outputs=*/10);
    if (std::exchange(task, population.task) != population.task) {
      fmt::print("\n| {} |", name_of(*task));
      for (const Metric metric : columns) fmt::print(" {} |", info_of(metric).title);
      fmt::print("\n");
    }
    const Metrics truth = true_metrics(population, 400'000, 2);
    const Metrics coverage = coverage_of(population, truth, groups, trials);
    fmt::print("| {} |", name);
    for (const Metric metric : columns) {
      fmt::print(" {} |",
                 coverage.contains(metric) ? fmt::format("{:.1f}", 100 * coverage.at(metric)) : "");
    }
    fmt::print("\n");
    std::ignore = std::fflush(stdout);
  }
}

}  // namespace
}  // namespace residua::testing

int main(int count, char** arguments) try {
  const std::vector<std::string> words(arguments + 1, arguments + count);
  residua::testing::print_coverage(std::stol(words.at(0)), words.size() > 1 ? words[1] : "");
  return 0;
} catch (const std::exception& error) {
  std::ignore = std::fputs(error.what(), stderr);
  return 1;
}
