#include "data/summary.h"

namespace residua {

DataSummary summarize_data(const Splits& data, std::vector<std::string> classes) {
  DataSummary summary{{}, std::move(classes), data.validation_is_test, data.remarks, data.left_out};
  for (const auto& [name, split] :
       {std::pair{"train", &data.train}, {"val", &data.validation}, {"test", &data.test}}) {
    if (!*split) continue;
    const ImageSet& set = **split;
    summary.splits.push_back({name, set.origin, set.format, set.numbering, set.size(), set.remarks,
                              target_statistics(set)});
    if (set.task != Task::classify) summary.task = set.task;
  }
  return summary;
}

}  // namespace residua
