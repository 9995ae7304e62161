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

}  // namespace

std::string classes_row(const std::vector<std::string>& classes) {
  const Index shown = std::min<Index>(std::ssize(classes), 10);
  return row("classes", fmt::format("{}: {}{}", format_count(std::ssize(classes)),
                                    join({classes.begin(), classes.begin() + shown}, ", "),
                                    shown < std::ssize(classes) ? ", ..." : ""));
}

std::string split_rows(std::string_view label, const SplitSummary& split, const DataSummary& data) {
  std::string text = row(label, fmt::format("{} ({}), {}", split.origin, describe_format(split),
                                            counted(split.images, "image")));
  if (split.name == "val" && data.validation_is_test)
    text += row("", "this is the test split, as there is no validation split with labels");
  const SplitSummary& first = data.splits.front();
  if (&split != &first && split.origin == first.origin && split.remarks == first.remarks)
    return text;
  for (const std::string& remark : split.remarks) text += row("", remark);
  return text;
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
  return text + classes_row(data->classes) + left_out_rows(*data);
}

}  // namespace residua
