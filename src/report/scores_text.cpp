#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "report/rows.h"
#include "report/scores.h"

namespace residua {
namespace {

constexpr Index most_classes_in_matrix = 12;
constexpr Index most_classes_in_table = 30;
constexpr Index worst_classes_shown = 12;

std::string titled_value(Metric metric, double value) {
  return fmt::format("{} {}", info_of(metric).title, format_metric(metric, value));
}

/// Words the metrics of one line, but for the headline.
std::vector<std::string> metrics_on(Prominence line, const Scores& scores) {
  std::vector<std::string> words;
  for (const auto& [metric, value] : scores.metrics) {
    if (metric != scores.headline && info_of(metric).prominence == line)
      words.push_back(titled_value(metric, value));
  }
  return words;
}

std::string headline_row(const Scores& scores) {
  std::vector<std::string> words = metrics_on(Prominence::first_line, scores);
  // The metrics that belong on the first line are the accuracies, which only classifying has.
  const bool classified =
      !words.empty() || info_of(scores.headline).prominence == Prominence::first_line;
  words.insert(words.begin(), titled_value(scores.headline, scores.metrics.at(scores.headline)));
  return row(classified ? "accuracy" : "score",
             fmt::format("{}, loss {:.4f}, on {}", join(words, ", "), scores.loss,
                         counted(scores.images, "image")));
}

std::string matrix_text(const Confusion& confusion) {
  const std::vector<Confusion::Tally> tallies = confusion.per_class();
  if (std::ssize(tallies) > most_classes_in_matrix) return "";
  std::string text =
      "\nEach class, and how many of its images were taken for each:\n      #  images    top-1";
  for (Index label = 0; label < std::ssize(tallies); ++label) text += fmt::format(" {:>5}", label);
  text += "  class\n";
  for (Index label = 0; label < std::ssize(tallies); ++label) {
    if (tallies[label].images == 0) continue;
    text += fmt::format("{:7} {:7} {:7.2f}%", label, tallies[label].images,
                        100 * tallies[label].top1());
    for (const Index images : confusion.row(label)) text += fmt::format(" {:5}", images);
    text += fmt::format("  {}\n", printable(confusion.classes[label]));
  }
  return text;
}

std::vector<Index> worst_classes(const Assessment& assessment) {
  const Metric ranking = class_form_of(assessment.scores.headline);
  const double sign = info_of(ranking).higher_is_better ? 1 : -1;
  std::vector<Index> labels;
  for (Index label = 0; label < std::ssize(assessment.names); ++label) {
    if (assessment.by_class[label].contains(ranking)) labels.push_back(label);
  }
  std::ranges::sort(labels, {}, [&](Index label) {
    return std::pair(sign * assessment.by_class[label].at(ranking), label);
  });
  labels.resize(std::min(std::ssize(labels), worst_classes_shown));
  return labels;
}

std::string class_table(const Assessment& assessment) {
  constexpr std::array<std::array<const char*, 2>, 3> nouns_by_task{
      {{"class", "classes"}, {"label", "labels"}, {"target", "targets"}}};
  const auto [noun, plural] = nouns_by_task[static_cast<std::size_t>(assessment.task)];
  const bool whole = std::ssize(assessment.names) <= most_classes_in_table;
  std::vector<Index> shown(assessment.names.size());
  std::iota(shown.begin(), shown.end(), 0);
  if (!whole) shown = worst_classes(assessment);
  if (shown.empty()) return "";

  // text_table() leaves out the columns of the metrics that no class has.
  std::vector<Cells> rows{{noun, "images"}};
  for (const MetricInfo& info : all_metrics()) rows[0].emplace_back(info.class_title);
  for (const Index label : shown) {
    const Metrics& metrics = assessment.by_class[label];
    rows.push_back({assessment.names[label], format_count(assessment.images_by_class[label])});
    for (const MetricInfo& info : all_metrics()) {
      rows.back().push_back(metrics.contains(info.metric)
                                ? format_metric(info.metric, metrics.at(info.metric))
                                : "-");
    }
  }
  return (whole ? "\n" : fmt::format("\nThe {} that fared worst:\n", plural)) +
         text_table(rows, "<" + std::string(rows[0].size() - 1, '>'));
}

std::string metrics_table(const Assessment& assessment) {
  std::vector<Cells> rows{{"metric", "value", "95% interval"}};
  for (const auto& [metric, value] : assessment.scores.metrics) {
    Cells cells{std::string(info_of(metric).title), format_metric(metric, value), "-"};
    if (const auto found = assessment.intervals.find(metric); found != assessment.intervals.end()) {
      cells.back() = fmt::format("{} to {}", format_metric(metric, found->second[0]),
                                 format_metric(metric, found->second[1]));
    }
    rows.insert(metric == assessment.scores.headline ? rows.begin() + 1 : rows.end(), cells);
  }
  return "\n" + text_table(rows, "<>>");
}

std::string interval_row(const Assessment& assessment) {
  const Index count = assessment.groups.value_or(assessment.scores.images);
  const std::string units = counted(count, assessment.groups ? "group" : "image");
  if (!assessment.intervals.empty()) return row("intervals", "by a bootstrap of " + units);
  if (count >= Assessment::least_groups) return "";
  return row("intervals",
             fmt::format("none from {}; they need at least {}", units, Assessment::least_groups));
}

}  // namespace

std::string scores_rows(const Scores& scores) {
  const std::vector<std::string> others = metrics_on(Prominence::second_line, scores);
  return headline_row(scores) + (others.empty() ? "" : row("", join(others, ", "))) +
         skipped_row(scores.skipped_images);
}

std::string assessment_summary(const Assessment& assessment) {
  return (assessment.confusion ? matrix_text(*assessment.confusion) : "") +
         class_table(assessment) + metrics_table(assessment) + "\n" + interval_row(assessment) +
         headline_row(assessment.scores) + skipped_row(assessment.scores.skipped_images);
}

}  // namespace residua
