#pragma once

#include "data/augment/augmentation.h"
#include "data/image_set.h"

namespace residua {

/// Turns stored images into a network's inputs. Its errors do not name the image.
struct Renderer {
  Preprocessing target;
  /// This is absent for evaluation, which always decodes the whole image at full scale.
  std::optional<Augmentation> augmentation;

  /// `canvas` must have the target's shape and type.
  void render(const StoredImage& stored, Random random, const Canvas& canvas) const;

  /// Decodes an image for the cache. Returns nothing if it would clearly exceed `most_bytes`, or
  /// would render differently once decoded, as a JPEG does that training decodes at a reduced
  /// scale.
  [[nodiscard]] std::optional<Image> decoded_for_keeping(const Bytes& encoded,
                                                         Index most_bytes) const;

  /// Tells whether a device's kernel can make the inputs: it crops, flips and scales bytes.
  [[nodiscard]] bool suits_device() const {
    return (!augmentation || augmentation->only_crops()) && target.decoding.type == DType::u8 &&
           target.fit != Fit::pad;
  }
  /// Returns the crop by which a device renders a decoded image, if it gives render()'s pixels.
  [[nodiscard]] std::optional<Crop> crop_on_device(Index height, Index width, Random random) const;

  /// Returns what a device needs to render the image, if it is a JPEG that a device can decode.
  [[nodiscard]] std::optional<EncodedImage> for_device(const StoredImage& stored,
                                                       Random random) const;
};

/// Returns a slot's input as eight-bit grey or RGB, for people to look at. Of more channels, the
/// first three are shown, and two are red and green. The slot must not be one that a device crops.
[[nodiscard]] Image viewable_image(const Batch& batch, Index slot);

}  // namespace residua
