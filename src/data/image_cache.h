#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "data/render.h"

namespace residua {

using SharedImage = std::shared_ptr<const StoredImage>;

/// Reads a set's images from any thread, and keeps some in memory. It never changes how one
/// renders.
class ImageCache {
 public:
  /// An image is kept decoded if all would fit into `budget` at its size, and else as it is stored
  /// while there is room. Without a budget, only the former happens, within 256 MiB. Both
  /// references must outlive it.
  ImageCache(const ImageSet& set, const Renderer& renderer, std::optional<Index> budget);

  /// Waits for the disk, but computes next to nothing.
  [[nodiscard]] SharedImage read(Index sample);
  /// Keeps what `read` gave if it can, and returns the form that is quickest to render.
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
