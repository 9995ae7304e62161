#include <fmt/ranges.h>

#include <cmath>

#include "report/csv.h"
#include "report/scores.h"

namespace residua {
namespace {

std::string matrix_csv(const Confusion& confusion) {
  std::string text = "label,images,top1";
  for (const std::string& name : confusion.classes) text += ',' + csv_cell(name);
  Index label = 0;
  for (const Confusion::Tally& tally : confusion.per_class()) {
    text += fmt::format("\n{},{},{},{}", csv_cell(confusion.classes[label]), tally.images,
                        tally.images > 0 ? fmt::format("{:.6g}", tally.top1()) : "",
                        fmt::join(confusion.row(label), ","));
    ++label;
  }
  return text + '\n';
}

std::string image_rows_heading(const ScoreSheet& sheet) {
  std::string text = "path,group,loss";
  std::vector<std::string> prefixes{"true_", "predicted_", "probability_"};
  if (sheet.task() == Task::regression) prefixes.pop_back();
  if (sheet.task() == Task::classify) {
    text += ",true,predicted,true_probability,predicted_probability";
    if (!sheet.complete()) return text;
    prefixes = {prefixes.back()};
  }
  for (const std::string& name : sheet.names()) {
    for (const std::string& prefix : prefixes) text += ',' + csv_cell(prefix + name);
  }
  return text;
}

/// Numbers keep all their digits, so that the metrics can be computed again from the file.
std::string image_row_outputs(const ScoreSheet& sheet, const ScoreSheet::Row& row) {
  std::string text;
  if (sheet.task() == Task::classify) {
    const ScoreSheet::Choice& choice = row.choice;
    text = fmt::format(",{},{},{},{}", csv_cell(sheet.names()[choice.label]),
                       csv_cell(sheet.names()[choice.predicted]), choice.label_probability,
                       choice.predicted_probability);
    for (const double probability : row.values) text += fmt::format(",{}", probability);
    return text;
  }
  Index position = 0;
  for (Index output = 0; output < std::ssize(sheet.names()); ++output) {
    // A sheet leaves out only a label that is neither true nor predicted.
    if (position == std::ssize(row.values) || row.output_at(position) != output) {
      text += ",0,0,";
      continue;
    }
    const double value = row.values[position];
    const double target = row.targets[position++];
    text += std::isnan(target) ? "," : fmt::format(",{}", target);
    if (sheet.task() == Task::multilabel) text += predicts_label(value) ? ",1" : ",0";
    text += fmt::format(",{}", value);
  }
  return text;
}

std::string group_cell(const ImageSet& set, Index image) {
  if (set.groups.empty()) return "";
  const std::int32_t group = set.groups[image];
  return set.group_names ? csv_cell(set.group_names->at(group)) : std::to_string(group);
}

}  // namespace

std::string assessment_csv(const Assessment& assessment) {
  if (assessment.confusion) return matrix_csv(*assessment.confusion);
  std::vector<Metric> columns = metrics_of(assessment.task, std::ssize(assessment.names));
  std::erase_if(columns, [](Metric metric) { return info_of(metric).class_name.empty(); });
  std::string text = "label,images";
  for (const Metric metric : columns) text += fmt::format(",{}", info_of(metric).class_name);
  for (std::size_t i = 0; i < assessment.names.size(); ++i) {
    const Metrics& metrics = assessment.by_class[i];
    text += fmt::format("\n{},{}", csv_cell(assessment.names[i]), assessment.images_by_class[i]);
    for (const Metric metric : columns)
      text += metrics.contains(metric) ? fmt::format(",{:.6g}", metrics.at(metric)) : ",";
  }
  return text + '\n';
}

std::string image_rows_csv(const ScoreSheet& sheet, const ImageSet& set) {
  std::string text = image_rows_heading(sheet);
  for (const ScoreSheet::Row* row : sheet.rows()) {
    text += fmt::format("\n{},{},{}{}", csv_cell(set.name(row->sample)),
                        group_cell(set, row->sample), row->loss, image_row_outputs(sheet, *row));
  }
  return text + '\n';
}

}  // namespace residua
