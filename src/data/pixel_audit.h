// Notices images that decoding ruins, and names the flag that helps.
#pragma once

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

 private:
  [[nodiscard]] std::optional<std::string> depth_warning(const DecodeOptions& options) const;

  Index images_ = 0;
  Index with_dropped_band_ = 0;
  Index dropped_band_ = 0;
  /// These images have transparency, and one colour without it. So many of them are dark.
  Index blank_ = 0;
  Index blank_and_dark_ = 0;
  /// The members from here on cover the images of more than eight bits a sample.
  std::optional<double> deep_peak_;
  IntensityRange range_ = {};
  /// Every `interval_`th sample is kept, so that memory stays bounded.
  std::vector<double> samples_;
  Index interval_ = 1;
  Index seen_ = 0;
};

}  // namespace residua
