#pragma once

#include <filesystem>

#include "diagnose/judgement.h"

// The folder in which each rank leaves its own result.
namespace residua {

/// `requested`, or else one under runs/ whose name all ranks arrive at without a word.
[[nodiscard]] std::filesystem::path diagnosis_folder(const std::optional<std::string>& requested);

[[nodiscard]] std::filesystem::path own_result_file(const std::filesystem::path& folder,
                                                    const Evidence& own);
[[nodiscard]] std::filesystem::path joint_result_file(const std::filesystem::path& folder);

/// Judges the newest job's own results in the folder. A rank that left none fails the job.
[[nodiscard]] Diagnosis judge_saved(const std::filesystem::path& folder,
                                    const Expectations& expectations);

}  // namespace residua
