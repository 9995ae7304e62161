#pragma once

#include <set>

#include "data/image_set.h"

namespace residua {

/// The images of a set that were skipped, up to a limit.
class DamageLog {
 public:
  /// By default the limit is 1% of the set. `warn` is told once about each image.
  DamageLog(Index set_size, std::optional<Index> limit,
            std::function<void(const std::string&)> warn)
      : set_size_(set_size), limit_(limit.value_or(set_size / 100)), warn_(std::move(warn)) {}

  /// Past the limit, it throws a data error.
  void note(Index sample, const std::string& message);

  /// The same, for a count that includes what others have skipped.
  void check_total(Index count) const;

  [[nodiscard]] const std::set<Index>& samples() const { return samples_; }

 private:
  Index set_size_;
  Index limit_;
  std::function<void(const std::string&)> warn_;
  std::set<Index> samples_;
};

}  // namespace residua
