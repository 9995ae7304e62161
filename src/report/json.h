#pragma once

#include <string>
#include <vector>

#include "bench/allreduce.h"
#include "bench/benchmark.h"
#include "bench/verify.h"
#include "residua/prediction.h"
#include "train/training.h"

// Each command's result as a JSON document. docs/files.md lists the keys, which are a contract.
namespace residua {

[[nodiscard]] std::string training_json(const TrainingOutcome& outcome);
[[nodiscard]] std::string bench_json(const BenchOutcome& outcome);
[[nodiscard]] std::string allreduce_json(const AllReduceOutcome& outcome);
[[nodiscard]] std::string verify_json(const VerifyOutcome& outcome);
[[nodiscard]] std::string eval_json(const RunSummary& run, const Scores& scores);
[[nodiscard]] std::string predict_json(const RunSummary& run,
                                       const std::vector<Prediction>& predictions,
                                       Index skipped_images);

/// Passes events on, and writes a line for each epoch to the run's metrics.jsonl.
[[nodiscard]] EventSink with_metrics_file(EventSink next);

}  // namespace residua
