#pragma once

#include "bench/compare.h"
#include "diagnose/judgement.h"

// The results of diagnose and compare, for people and as JSON.
namespace residua {

[[nodiscard]] std::string diagnosis_summary(const Diagnosis& diagnosis);
[[nodiscard]] std::string diagnosis_json(const Diagnosis& diagnosis);
/// Lists the reasons of every device, node or job that got `verdict` and has any, a line for each:
/// "node12 GPU 2: 14% below its peers, power-capped".
[[nodiscard]] std::vector<std::string> complaints_in(const Diagnosis& diagnosis, Verdict verdict);

[[nodiscard]] std::string comparison_summary(const Comparison& comparison);
[[nodiscard]] std::string comparison_json(const Comparison& comparison);

}  // namespace residua
