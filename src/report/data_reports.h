#pragma once

#include "bench/benchmark.h"
#include "data/survey.h"
#include "data/tools/dali_index.h"
#include "data/tools/pack.h"

// What the data commands say, to a person and as JSON.
namespace residua {

struct Report {
  std::string summary;
  std::string json;
};

/// `checks` has an entry for each split of `read`.
[[nodiscard]] Report check_report(const std::string& data, const DataSummary& read,
                                  const std::vector<SplitCheck>& checks,
                                  const std::vector<std::string>& warnings);
[[nodiscard]] Report input_report(const InputOutcome& outcome);
[[nodiscard]] Report pack_report(const std::string& out, const std::vector<PackedSplit>& splits);
[[nodiscard]] Report index_report(const WrittenIndexes& written);
[[nodiscard]] Report preview_report(const std::string& out, const std::vector<std::string>& labels);

}  // namespace residua
