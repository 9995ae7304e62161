// Judges a sample of a channel's stored values, which may hold hot pixels and marks for missing
// data.
#pragma once

#include <string>

#include "data/image/image.h"

namespace residua {

/// The sorted values of one channel or more, without any mark for missing data.
class SampledIntensities {
 public:
  explicit SampledIntensities(StoredValues values);

  [[nodiscard]] bool empty() const { return values_.some.empty(); }
  /// Returns the range of the values but for hot pixels. There must be some values.
  [[nodiscard]] IntensityRange bulk() const;
  // These return the share of the values that lie beyond a bound.
  [[nodiscard]] double share_below(double bound) const;
  [[nodiscard]] double share_above(double bound) const;

  /// Returns a range that holds the bulk, and the outliers as far as half its width beyond. So a
  /// rare bright spot still stands out, but cannot flatten all else.
  [[nodiscard]] IntensityRange range() const;
  /// Returns a round range for a user to give. A camera's whole range is preferred, if allowed.
  [[nodiscard]] IntensityRange advice(bool may_be_of_camera) const;

 private:
  StoredValues values_;
};

/// Writes ranges as --intensity-range takes them.
[[nodiscard]] std::string ranges_as_text(const std::vector<IntensityRange>& ranges);

}  // namespace residua
