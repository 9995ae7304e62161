// The variables and files through which huggingface_hub is configured, read as it reads them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace residua {

[[nodiscard]] std::string hub_endpoint();
[[nodiscard]] bool hub_is_offline();
/// Returns the token from HF_TOKEN, or else the one that `hf auth login` has saved.
[[nodiscard]] std::optional<std::string> hub_token();

/// Returns the folder in huggingface_hub's own cache for that revision of OWNER/NAME. The folder
/// need not exist.
[[nodiscard]] std::filesystem::path hub_snapshot(const std::string& repository,
                                                 const std::string& revision);

}  // namespace residua
