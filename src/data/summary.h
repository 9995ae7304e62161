// How data was read, for headings and results.
#pragma once

#include "data/targets.h"

namespace residua {

struct SplitSummary {
  /// This is "train", "val" or "test".
  std::string name;
  std::string origin;
  std::string format;
  std::optional<Numbering> numbering;
  Index images = 0;
  std::vector<std::string> remarks = {};
  /// There is an entry for each target, and none for a split of classes or without labels.
  std::vector<TargetStatistics> targets = {};
};

struct DataSummary {
  /// There is at least one.
  std::vector<SplitSummary> splits;
  /// These name the network's outputs: its classes, or its targets.
  std::vector<std::string> classes;
  bool validation_is_test = false;
  std::vector<std::string> remarks = {};
  std::vector<LeftOut> left_out = {};
  Task task = Task::classify;
};

/// The splits must have adopted the `classes`.
[[nodiscard]] DataSummary summarize_data(const Splits& data, std::vector<std::string> classes);

}  // namespace residua
