#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "base/index.h"

namespace residua {

/// The callbacks through which slow work on data reports to the user. Neither is called from two
/// threads at once.
struct Notices {
  std::function<void(const std::string&)> warn = [](const std::string& /*text*/) {};
  std::function<void(std::string_view work, Index done, Index total)> progress =
      [](std::string_view /*work*/, Index /*done*/, Index /*total*/) {};
};

/// Counts finished items from any thread.
class ProgressCounter {
 public:
  ProgressCounter(const Notices& notices, std::string work, Index total)
      : notices_(&notices), work_(std::move(work)), total_(total) {}

  void advance(Index count = 1) {
    const std::scoped_lock lock(mutex_);
    notices_->progress(work_, done_ += count, total_);
  }

 private:
  const Notices* notices_;
  std::string work_;
  Index total_;
  Index done_ = 0;
  std::mutex mutex_;
};

}  // namespace residua
