// The result of diagnose, for people and as JSON and CSV.
#pragma once

#include "diagnose/judgement.h"

namespace residua {

/// Puts the failures first. On a large cluster it folds what passed, so that it fits a screen or
/// two.
[[nodiscard]] std::string diagnosis_summary(const Diagnosis& diagnosis);
[[nodiscard]] std::string diagnosis_json(const Diagnosis& diagnosis);
/// Has a row for each device.
[[nodiscard]] std::string diagnosis_csv(const Diagnosis& diagnosis);

/// Lists the reasons of the devices, the nodes and the job that got `verdict`, as in "node12 GPU 2:
/// 14% below its peers, power-capped". Those that have the same reasons share a line.
[[nodiscard]] std::vector<std::string> complaints_in(const Diagnosis& diagnosis, Verdict verdict);

/// Lists the nodes that got `verdict`, in the form that scontrol takes.
[[nodiscard]] std::string hosts_with(const Diagnosis& diagnosis, Verdict verdict);

}  // namespace residua
