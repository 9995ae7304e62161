// How data was read, for headings and results.
#pragma once

#include "data/image_set.h"

namespace residua {

struct SplitSummary {
  /// This is "train", "val" or "test".
  std::string name;
  std::string origin;
  std::string format;
  std::optional<Numbering> numbering;
  Index images = 0;
  std::vector<std::string> remarks = {};
};

struct DataSummary {
  /// There is at least one.
  std::vector<SplitSummary> splits;
  std::vector<std::string> classes;
  bool validation_is_test = false;
  std::vector<std::string> remarks = {};
  std::vector<LeftOut> left_out = {};
};

[[nodiscard]] DataSummary summarize_data(const Splits& data, std::vector<std::string> classes);

}  // namespace residua
