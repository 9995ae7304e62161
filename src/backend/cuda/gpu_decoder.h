// JPEG decoding on the GPU, for --decode gpu. The library decodes each image at full size into
// scratch memory, and our kernel crops and resizes it into the batch. Both run on a stream of their
// own, so the next batch is decoded while the step runs.
#pragma once

#include "backend/cuda/kernel_lowering.h"
#include "graph/batch.h"

namespace residua::cuda {

/// A JPEG file, and the device memory for its RGB pixels, whose rows have no padding.
struct JpegTarget {
  std::span<const std::uint8_t> bytes;
  std::byte* rgb = nullptr;
  Index width = 0;
  bool decoded = false;
};

/// The seam to nvJPEG, behind which the tests put a stand-in. It owns the decoding stream.
class JpegLibrary {
 public:
  JpegLibrary() = default;
  JpegLibrary(const JpegLibrary&) = delete;
  JpegLibrary& operator=(const JpegLibrary&) = delete;
  virtual ~JpegLibrary() = default;

  [[nodiscard]] virtual Stream stream() const = 0;
  /// Starts decoding on stream(), and sets `decoded` in the targets that it accepts.
  virtual void decode(std::span<JpegTarget> targets) = 0;
  virtual void wait_for_stream() = 0;
  /// Copies on the back end's main stream. Later work on stream() waits for the copy, or the next
  /// batch could overwrite `from` too early.
  virtual void hand_over(std::byte* to, const std::byte* from, Index bytes) = 0;
};

/// Returns a decoder that works on as many images at a time as fit into `scratch_bytes`.
[[nodiscard]] std::unique_ptr<DeviceDecoder> make_gpu_decoder(Backend& backend,
                                                              std::unique_ptr<JpegLibrary> library,
                                                              Shape batch, Index scratch_bytes);

/// A decoded image and its destination in the batch, for kernels/cropping.cu.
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
