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
  /// This throws a data error if the file is damaged. The file is then deleted.
  std::function<void(const std::filesystem::path&)> check = {};
  /// The SHA-256 in hexadecimal, if it is known beforehand.
  std::string sha256 = {};
  /// The server is a Hugging Face hub, whose headers give each file's size and digest.
  bool from_hub = false;
  /// A transfer that brings nothing for this long is tried again, with twice the patience.
  Index stall_seconds = 10;
  std::function<void(Index done, Index total)> progress = {};
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
};

/// Returns the cache's folder for downloads of that kind. It is an error if there is no cache.
[[nodiscard]] std::filesystem::path download_folder(std::string_view kind);

/// Downloads the file unless it is there already. An interrupted download is resumed, and any
/// number of processes may call at once, with or without locks that work. A refusal by the server
/// is a data error.
void download(const Download& wanted);

/// Copies a file that another program has downloaded to where download() would have put it.
void adopt_download(const std::filesystem::path& source, const std::filesystem::path& file);

/// Deletes a file that an earlier download left damaged, so that the next one replaces it.
void discard_if_damaged(const Download& wanted);

}  // namespace residua
