#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "data/render.h"

namespace residua {

using SharedImage = std::shared_ptr<const StoredImage>;

/// Reads a set's images from any thread, and keeps some in memory. An image renders the same
/// whether or not it was kept.
class ImageCache {
 public:
  /// An image is kept decoded if the whole set would fit into `budget` at that image's size.
  /// Otherwise it is kept encoded, while there is room. Without a budget, images are only kept
  /// decoded, within 256 MiB. `set` and `renderer` must outlive the cache.
  ImageCache(const ImageSet& set, const Renderer& renderer, std::optional<Index> budget);

  /// Returns the kept image, or else reads it. It may wait for the disk, but decodes nothing.
  [[nodiscard]] SharedImage read(Index sample);
  /// Keeps an image from read() if it can, and returns the form that is quickest to render.
  [[nodiscard]] SharedImage keep(Index sample, SharedImage image);

 private:
  const ImageSet* set_;
  const Renderer* renderer_;
  Index decoded_bytes_each_;
  bool keeps_encoded_;
  std::atomic<Index> room_;
  std::mutex mutex_;
  std::vector<SharedImage> kept_;
};

}  // namespace residua
