#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

struct Download {
  /// As `residua fetch` takes it, for messages.
  std::string name;
  std::string url;
  std::filesystem::path file;
  std::vector<std::string> headers = {};
  /// Throws a data error if what has arrived is damaged, which is then deleted.
  std::function<void(const std::filesystem::path&)> check = {};
  std::function<void(Index done, Index total)> progress = {};
};

/// The cache's folder for downloads of that kind, or an error if there is no cache.
[[nodiscard]] std::filesystem::path download_folder(std::string_view kind);

/// Makes sure that the file is there, and whole. What an interrupted call has received is not asked
/// for again, and several processes may call at once. A refusal by the server is a data error.
void download(const Download& wanted);

}  // namespace residua
