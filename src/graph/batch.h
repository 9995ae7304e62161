#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/crop.h"
#include "graph/tensor.h"

namespace residua {

inline constexpr Index max_channels = 32;

/// Only such images can have pixels of DType::u8. Any others have DType::f32, on the same scale of
/// 0 for black to 255 for white, but not rounded to whole levels.
constexpr bool is_grey_or_rgb(Index channels) { return channels == 1 || channels == 3; }

/// A network sees (pixel / 255 - mean) / deviation. There is an entry for each channel, except that
/// grey images have three and use the first. The defaults are ImageNet's.
struct PixelStatistics {
  std::vector<double> mean{0.485, 0.456, 0.406};
  std::vector<double> deviation{0.229, 0.224, 0.225};

  [[nodiscard]] static constexpr Index entries_for(Index channels) {
    return channels == 1 ? 3 : channels;
  }
};

/// The second image that mixup or cutmix blends into a slot, with its share of the target.
struct Partner {
  std::int32_t label = 0;
  float share = 0;
  std::span<const double> targets = {};
};

/// A JPEG that a device is to decode and crop.
struct EncodedImage {
  std::span<const std::uint8_t> bytes;
  Index height = 0;
  Index width = 0;
  Crop crop;
  /// This is a slot of a batch on the host.
  std::uint8_t* result = nullptr;
  /// The decoder sets these two. Whether it decodes an image depends on the file alone, unless it
  /// has lacked memory.
  bool decoded = false;
  bool lacked_memory = false;
};

/// A device's own JPEG decoder.
class DeviceDecoder {
 public:
  DeviceDecoder() = default;
  DeviceDecoder(const DeviceDecoder&) = delete;
  DeviceDecoder& operator=(const DeviceDecoder&) = delete;
  virtual ~DeviceDecoder() = default;

  /// Decodes up to one batch beside the running step, and returns when the results are in place.
  /// Any thread may call it.
  virtual void decode(std::span<EncodedImage> images) = 0;
};

/// Keeps decoded images in a device's memory, and crops batches from them. Its calls take effect in
/// order with the kernels.
class DeviceImageStore {
 public:
  DeviceImageStore() = default;
  DeviceImageStore(const DeviceImageStore&) = delete;
  DeviceImageStore& operator=(const DeviceImageStore&) = delete;
  virtual ~DeviceImageStore() = default;

  /// Returns the most bytes that it may hold, which depends on what else is using the device.
  [[nodiscard]] virtual Index budget() const = 0;
  /// Returns the size of the device's whole memory.
  [[nodiscard]] virtual Index device_bytes() const = 0;
  /// Returns the device address of a lasting copy of `pixels`, or null if there is no room.
  [[nodiscard]] virtual const std::uint8_t* add(std::span<const std::uint8_t> pixels) = 0;
  /// Fills the tasks' slots of the batch at the device address `pixels`.
  virtual void crop(std::span<const CropTask> tasks, std::byte* pixels) = 0;
};

/// The images of one step, each in a slot. It always has the program's batch size.
struct Batch {
  explicit Batch(Shape batch_shape, DType type = DType::u8)
      : shape(batch_shape),
        pixel_type(type),
        pixels(shape.elements() * size_of(type)),
        labels(shape.n),
        targets(shape.n),
        partners(shape.n),
        weights(shape.n, 1.0F) {}

  [[nodiscard]] Index image_bytes() const { return std::ssize(pixels) / shape.n; }

  Shape shape;
  DType pixel_type;
  /// These are the bytes of a tensor of that shape and type.
  std::vector<std::uint8_t> pixels;
  std::vector<std::int32_t> labels;
  /// For a task other than classifying, each slot's row of its set's targets.
  std::vector<std::span<const double>> targets;
  std::vector<Partner> partners;
  /// These are the images' relative shares of the loss. A slot that only pads the batch has zero.
  std::vector<float> weights;
  /// These slots are cropped from images in `store`, and their part of `pixels` means nothing.
  std::vector<CropTask> on_device;
  DeviceImageStore* store = nullptr;
  /// Every batch from the same source has these pixels, so a device needs them only once.
  bool same_pixels = false;
};

}  // namespace residua
