#pragma once

#include "backend/cuda/kernel_lowering.h"
#include "graph/batch.h"

namespace residua::cuda {

/// A JPEG, and the place on the GPU for its RGB pixels, without gaps between rows.
struct JpegTarget {
  std::span<const std::uint8_t> bytes;
  std::byte* rgb = nullptr;
  Index width = 0;
  bool decoded = false;
};

/// nvJPEG and a stream of its own, or the tests' stand-in.
class JpegLibrary {
 public:
  JpegLibrary() = default;
  JpegLibrary(const JpegLibrary&) = delete;
  JpegLibrary& operator=(const JpegLibrary&) = delete;
  virtual ~JpegLibrary() = default;

  [[nodiscard]] virtual Stream stream() const = 0;
  /// Starts decoding on its stream, and marks the targets that it takes.
  virtual void decode(std::span<JpegTarget> targets) = 0;
  virtual void wait_for_stream() = 0;
  /// Copies in order with the back end's kernels. What its own stream is given next waits for that.
  virtual void hand_over(std::byte* to, const std::byte* from, Index bytes) = 0;
};

/// Decodes as many images at a time as fit into `scratch_bytes`, and crops them with our kernel.
[[nodiscard]] std::unique_ptr<DeviceDecoder> make_gpu_decoder(Backend& backend,
                                                              std::unique_ptr<JpegLibrary> library,
                                                              Shape batch, Index scratch_bytes);

/// One decoded image and its slot, for kernels/cropping.cu.
struct CropTask {
  const std::uint8_t* rgb = nullptr;
  Index height = 0;
  Index width = 0;
  Crop crop;
  std::uint8_t* slot = nullptr;
};

/// Crops, resizes, mirrors and shifts each image into a slot of `batch`'s shape.
[[nodiscard]] Kernel crop_kernel(Stream stream, Shape batch, std::span<const CropTask> tasks);

}  // namespace residua::cuda
