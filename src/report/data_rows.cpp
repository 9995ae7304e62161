#include "report/data_rows.h"

#include <algorithm>

#include "base/text.h"
#include "report/rows.h"

namespace residua {
namespace {

std::string describe_format(const SplitSummary& split) {
  const std::optional<Numbering>& numbering = split.numbering;
  if (!numbering || numbering->basis == Numbering::Basis::format) return split.format;
  const bool guessed = numbering->is_guessed() && numbering->first == 1;
  return fmt::format("{}, labels from {}{}", split.format, numbering->first,
                     guessed ? " as none is 0; --first-label overrides" : "");
}

constexpr Index most_classes_shown = 10;

std::string describe_target(Task task, const TargetStatistics& target) {
  if (target.known == 0) return "always missing";
  const std::string values =
      task == Task::multilabel
          ? fmt::format("{} positive ({:.3g}%)", format_count(target.positives), 100 * target.mean)
          : fmt::format("{:g} to {:g}, mean {:g}", target.minimum, target.maximum, target.mean);
  return target.missing == 0 ? values
                             : fmt::format("{}; {} missing", values, format_count(target.missing));
}

std::string target_rows(const SplitSummary& split, const DataSummary& data) {
  const Index count = std::ssize(split.targets);
  std::string text;
  for (Index k = 0; k < std::min(count, most_classes_shown); ++k)
    text += row("", data.classes[k] + ": " + describe_target(data.task, split.targets[k]));
  if (count <= most_classes_shown) return text;
  return text + row("", fmt::format("and {} more, which data check --json lists",
                                    format_count(count - most_classes_shown)));
}

}  // namespace

std::string classes_row(const DataSummary& data) {
  const std::vector<std::string>& classes = data.classes;
  const Index shown = std::min(std::ssize(classes), most_classes_shown);
  const std::array labels{"classes", "labels", "targets"};
  return row(labels[static_cast<std::size_t>(data.task)],
             fmt::format("{}: {}{}", format_count(std::ssize(classes)),
                         join({classes.begin(), classes.begin() + shown}, ", "),
                         shown < std::ssize(classes) ? ", ..." : ""));
}

std::string split_rows(std::string_view label, const SplitSummary& split, const DataSummary& data) {
  std::string text = row(label, fmt::format("{} ({}), {}", split.origin, describe_format(split),
                                            counted(split.images, "image")));
  if (split.name == "val" && data.validation_is_test)
    text += row("", "this is the test split, as there is no validation split with labels");
  const SplitSummary& first = data.splits.front();
  if (&split == &first || split.origin != first.origin || split.remarks != first.remarks) {
    for (const std::string& remark : split.remarks) text += row("", remark);
  }
  return text + target_rows(split, data);
}

std::string left_out_rows(const DataSummary& data) {
  std::string text;
  for (const std::string& remark : data.remarks) text += row("note", remark);
  for (const LeftOut& entry : data.left_out) {
    text += row("left out", fmt::format("{}, such as {}: {}", counted(entry.count, "image"),
                                        entry.example, entry.reason));
  }
  return text;
}

std::string data_rows(const std::optional<DataSummary>& data) {
  if (!data) return row("data", "synthetic");
  std::string text;
  for (const SplitSummary& split : data->splits)
    text += split_rows(text.empty() ? "data" : split.name, split, *data);
  return text + classes_row(*data) + left_out_rows(*data);
}

}  // namespace residua
