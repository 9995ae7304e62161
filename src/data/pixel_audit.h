// Notices images that decoding ruins, and names the flag that helps.
#pragma once

#include <set>
#include <string>

#include "data/image/decode.h"

namespace residua {

/// What decoding did to some images. Audits of different images add up.
class PixelAudit {
 public:
  PixelAudit() = default;
  explicit PixelAudit(const Image& image);

  void add(const PixelAudit& other);

  /// Each warning begins with `origin`.
  [[nodiscard]] std::vector<std::string> warnings(const std::string& origin,
                                                  const DecodeOptions& options) const;

  /// Returns a range for each channel that suits the images' values, or none if the images differ
  /// in their type of sample.
  [[nodiscard]] std::vector<IntensityRange> ranges() const;

 private:
  struct Channel {
    StoredValues values = {};
    /// Every `interval`th value is kept, so that memory stays bounded.
    Index interval = 1;
    Index seen = 0;
  };

  /// Judges one range for all channels, under which few levels are a loss.
  [[nodiscard]] std::optional<std::string> depth_warning(const DecodeOptions& options) const;
  /// Judges ranges that may have been found from other images.
  [[nodiscard]] std::optional<std::string> range_warning(const DecodeOptions& options) const;

  Index images_ = 0;
  Index with_dropped_band_ = 0;
  Index dropped_band_ = 0;
  /// These images have transparency, and one colour without it. So many of them are dark.
  Index blank_ = 0;
  Index blank_and_dark_ = 0;
  Index deep_ = 0;
  /// These are the whole ranges of the images' sample types, and that of the last deep one.
  std::set<IntensityRange> type_ranges_;
  IntensityRange deep_range_ = {};
  std::vector<Channel> channels_;
};

}  // namespace residua
