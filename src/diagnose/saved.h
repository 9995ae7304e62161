// The folder in which each rank saves its own result as it goes, so that a lost job can still be
// judged.
#pragma once

#include <filesystem>

#include "diagnose/judgement.h"

namespace residua {

/// Returns `requested`, or else a folder under runs/ whose name all ranks can work out before MPI
/// starts.
[[nodiscard]] std::filesystem::path diagnosis_folder(const std::optional<std::string>& requested);

[[nodiscard]] std::filesystem::path own_result_file(const std::filesystem::path& folder,
                                                    const Evidence& own);
inline constexpr const char* own_results_pattern = "rank-*.json";
[[nodiscard]] std::vector<std::filesystem::path> own_result_files(
    const std::filesystem::path& folder);
[[nodiscard]] std::filesystem::path joint_result_file(const std::filesystem::path& folder);

/// Judges the newest job's own results in the folder. A rank that left none fails the job.
[[nodiscard]] Diagnosis judge_saved(const std::filesystem::path& folder,
                                    const Expectations& expectations);

}  // namespace residua
