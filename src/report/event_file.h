#pragma once

#include <filesystem>
#include <string>

#include "base/index.h"
#include "base/stopwatch.h"

namespace residua {

/// A new file of scalars for TensorBoard.
class EventFile {
 public:
  /// TensorBoard forgets what the folder's earlier files have from `first_step` on.
  EventFile(const std::filesystem::path& folder, Index first_step);
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  /// A run that stops in mid-epoch, or fails, keeps its last points.
  ~EventFile();

  /// It reaches the file within ten seconds of further points, or at flush().
  void add_scalar(Index step, std::string_view tag, double value);
  void flush();

 private:
  void add(Index step, const std::string& what);

  std::filesystem::path file_;
  std::string unwritten_;
  Stopwatch since_flush_;
};

}  // namespace residua
