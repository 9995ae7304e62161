#pragma once

#include <filesystem>
#include <string>

#include "base/index.h"
#include "base/stopwatch.h"

namespace residua {

/// Writes scalars to a new event file, from which TensorBoard draws its curves.
class EventFile {
 public:
  /// TensorBoard forgets what the folder's earlier files have from `first_step` on.
  EventFile(const std::filesystem::path& folder, Index first_step);
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;
  /// Flushes, so that a run that stops in mid-epoch or fails keeps its last points.
  ~EventFile();

  /// Buffers the point, and flushes if ten seconds have passed since the last flush.
  void add_scalar(Index step, std::string_view tag, double value);
  void flush();

 private:
  void add(Index step, const std::string& fields);

  std::filesystem::path file_;
  std::string unwritten_;
  Stopwatch since_flush_;
};

}  // namespace residua
