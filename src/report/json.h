#pragma once

#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "bench/allreduce.h"
#include "bench/benchmark.h"
#include "bench/model_list.h"
#include "bench/step_plan.h"
#include "train/outcome.h"
#include "verify/verify.h"
#include "weights/cache_contents.h"

// Each command's result as a JSON document. docs/files.md lists the keys, which are a contract.
namespace residua {

/// Returns the keys of training_json() that follow those of its document().
[[nodiscard]] Json training_fields(const TrainingOutcome& outcome);
[[nodiscard]] std::string training_json(const TrainingOutcome& outcome);

/// What lets compare and report take the training of a replaced tool as a benchmark.
struct ToolTiming {
  std::string tool;
  std::map<std::string, std::string> options;
  /// The steps after the warm-up.
  std::vector<double> step_seconds;
};

[[nodiscard]] std::string training_json(const TrainingOutcome& outcome, const ToolTiming& timing);
[[nodiscard]] std::string bench_json(const BenchOutcome& outcome);
[[nodiscard]] std::string step_plan_json(const StepPlan& plan);
[[nodiscard]] std::string sweep_json(const Sweep& sweep);
[[nodiscard]] std::string allreduce_json(const AllReduceOutcome& outcome);
[[nodiscard]] std::string verify_json(const VerifyOutcome& outcome);
[[nodiscard]] std::string eval_json(const RunSummary& run, const Assessment& assessment);
[[nodiscard]] std::string export_json(const RunSummary& run, const std::string& file);
/// `fetched` pairs the name of each download with its path.
[[nodiscard]] std::string fetch_json(
    const std::vector<std::pair<std::string, std::filesystem::path>>& fetched);
[[nodiscard]] std::string models_json(const std::vector<ListedModel>& models);
/// `freed_bytes` is absent unless the cache was cleared.
[[nodiscard]] std::string cache_json(const std::filesystem::path& folder,
                                     const std::vector<CachePart>& parts,
                                     std::optional<Index> freed_bytes);

}  // namespace residua
