#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/crop.h"
#include "graph/tensor.h"

namespace residua {

/// A network sees (pixel / 255 - mean) / deviation. Grey images use the first entries. The defaults
/// are ImageNet's.
struct PixelStatistics {
  std::array<double, 3> mean{0.485, 0.456, 0.406};
  std::array<double, 3> deviation{0.229, 0.224, 0.225};
};

/// The second image that mixup or cutmix blends into a slot, with its share of the target.
struct Partner {
  std::int32_t label = 0;
  float share = 0;
};

/// A JPEG that a device is to decode and crop into a slot of the batch.
struct EncodedImage {
  Index slot = 0;
  std::span<const std::uint8_t> bytes;
  Index height = 0;
  Index width = 0;
  Crop crop;
};

/// A device's own JPEG decoder, which holds one batch.
class DeviceDecoder {
 public:
  DeviceDecoder() = default;
  DeviceDecoder(const DeviceDecoder&) = delete;
  DeviceDecoder& operator=(const DeviceDecoder&) = delete;
  virtual ~DeviceDecoder() = default;

  /// Decodes concurrently with the running step. Returns the slots that it could not decode.
  [[nodiscard]] virtual std::vector<Index> decode(std::span<const EncodedImage> images) = 0;
  /// Copies the decoded batch to `pixels` on the device, in order with the kernels.
  virtual void deliver(std::byte* pixels) = 0;
};

/// The images of one step, each in a slot. It always has the program's batch size.
struct Batch {
  explicit Batch(Shape batch_shape)
      : shape(batch_shape),
        pixels(shape.elements()),
        labels(shape.n),
        partners(shape.n),
        weights(shape.n, 1.0F),
        on_device(shape.n) {}

  [[nodiscard]] Index image_bytes() const { return shape.elements() / shape.n; }

  Shape shape;
  std::vector<std::uint8_t> pixels;
  std::vector<std::int32_t> labels;
  std::vector<Partner> partners;
  /// These are the images' relative shares of the loss. A slot that only pads the batch has zero.
  std::vector<float> weights;
  /// This is nonzero for the slots whose pixels are in `decoder` and not in `pixels`.
  std::vector<std::uint8_t> on_device;
  DeviceDecoder* decoder = nullptr;
  /// Every batch from the same source has these pixels, so a device needs them only once.
  bool same_pixels = false;
};

}  // namespace residua
