#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "base/index.h"

namespace residua {

struct Download {
  /// Messages use this name, which is the one that `residua fetch` takes.
  std::string name;
  std::string url;
  std::filesystem::path file;
  std::vector<std::string> headers = {};
  /// This throws a data error if the downloaded file is damaged. The file is then deleted.
  std::function<void(const std::filesystem::path&)> check = {};
  std::function<void(Index done, Index total)> progress = {};
};

/// Returns the cache's folder for downloads of that kind. It is an error if there is no cache.
[[nodiscard]] std::filesystem::path download_folder(std::string_view kind);

/// Downloads the file unless it is there already. An interrupted download is resumed, and several
/// processes may call at once. A refusal by the server is a data error.
void download(const Download& wanted);

}  // namespace residua
