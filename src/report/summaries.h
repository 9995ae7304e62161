#pragma once

#include <string>

#include "bench/allreduce.h"
#include "bench/benchmark.h"
#include "bench/model_list.h"
#include "bench/step_plan.h"
#include "train/outcome.h"
#include "verify/verify.h"
#include "weights/cache_contents.h"

// What each command says to a person, as whole lines.
namespace residua {

[[nodiscard]] std::string training_summary(const TrainingOutcome& outcome);
[[nodiscard]] std::string bench_summary(const BenchOutcome& outcome);
[[nodiscard]] std::string step_plan_summary(const StepPlan& plan, bool precision_given);
[[nodiscard]] std::string sweep_summary(const Sweep& sweep);
[[nodiscard]] std::string allreduce_summary(const AllReduceOutcome& outcome);
[[nodiscard]] std::string verify_summary(const VerifyOutcome& outcome);
[[nodiscard]] std::string models_summary(const std::vector<ListedModel>& models);
[[nodiscard]] std::string cache_summary(const std::filesystem::path& folder,
                                        const std::vector<CachePart>& parts,
                                        std::optional<Index> freed_bytes);

}  // namespace residua
