#include "train/run_folder.h"

#include <array>
#include <ctime>

#include "base/error.h"
#include "base/files.h"

namespace residua {
namespace {

namespace fs = std::filesystem;

std::string timestamp() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y%m%d-%H%M%S", &local)};
}

}  // namespace

RunFolder create_run_folder(const std::optional<std::string>& requested, const std::string& model) {
  if (!requested) {
    const std::string stem = fmt::format("runs/{}-{}", timestamp(), model);
    RunFolder folder{stem};
    for (int twin = 2; !create_folder(folder.path, "--out"); ++twin)
      folder.path = fmt::format("{}-{}", stem, twin);
    return folder;
  }
  RunFolder folder{*requested};
  create_folder(folder.path, "--out");
  check_writable(folder.last_weights(), "--out");
  for (const fs::path& weights : {folder.last_weights(), folder.best_weights()}) {
    if (std::error_code ignored; fs::exists(weights, ignored)) {
      fail_usage("--out {}: already holds {} from another run. Choose another folder.", *requested,
                 weights.filename().string());
    }
  }
  return folder;
}

}  // namespace residua
