#pragma once

#include "data/augment/augmentation.h"
#include "data/image_set.h"

namespace residua {

/// Turns stored images into a network's inputs. Its errors give the cause alone.
struct Renderer {
  Preprocessing target;
  /// Without one, it is evaluation, which always decodes the whole image at full scale.
  std::optional<Augmentation> augmentation;

  /// `canvas` has the target's shape.
  void render(const StoredImage& stored, Random random, const Canvas& canvas) const;

  /// The image decoded, if it renders the same that way and might take at most `most_bytes`.
  [[nodiscard]] std::optional<Image> decoded_for_keeping(const Bytes& encoded,
                                                         Index most_bytes) const;

  /// What a device needs in order to render it, if it is a JPEG that a device can take.
  [[nodiscard]] std::optional<EncodedImage> for_device(const StoredImage& stored,
                                                       Random random) const;
};

}  // namespace residua
