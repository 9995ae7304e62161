#include "backend/cuda/gpu_decoder.h"

namespace residua::cuda {
namespace {

Index room_for(const EncodedImage& image) { return round_up(3 * image.height * image.width, 256); }

class GpuDecoder final : public DeviceDecoder {
 public:
  GpuDecoder(Backend& backend, std::unique_ptr<JpegLibrary> library, Shape batch,
             Index scratch_bytes)
      : shape_(batch),
        scratch_bytes_(scratch_bytes),
        scratch_(backend.allocate(scratch_bytes)),
        pixels_(backend.allocate(batch.elements())),
        library_(std::move(library)) {
    backend.synchronize();  // allocate() clears on the main stream, not the decoder's.
  }

  [[nodiscard]] std::vector<Index> decode(std::span<const EncodedImage> images) override {
    std::vector<Index> refused;
    std::vector<const EncodedImage*> group;
    Index used = 0;
    for (const EncodedImage& image : images) {
      if (room_for(image) > scratch_bytes_) {
        refused.push_back(image.slot);
        continue;
      }
      if (used + room_for(image) > scratch_bytes_) {
        decode_group(group, refused);
        group.clear();
        used = 0;
      }
      group.push_back(&image);
      used += room_for(image);
    }
    if (!group.empty()) decode_group(group, refused);
    return refused;
  }

  void deliver(std::byte* pixels) override {
    library_->hand_over(pixels, pixels_.get(), shape_.elements());
  }

 private:
  void decode_group(const std::vector<const EncodedImage*>& group, std::vector<Index>& refused) {
    std::vector<JpegTarget> targets;
    std::byte* place = scratch_.get();
    for (const EncodedImage* image : group) {
      targets.push_back({image->bytes, place, image->width});
      place += room_for(*image);
    }
    library_->decode(targets);
    std::vector<CropTask> tasks;
    for (std::size_t i = 0; i < group.size(); ++i) {
      const EncodedImage& image = *group[i];
      if (!targets[i].decoded) {
        refused.push_back(image.slot);
        continue;
      }
      std::byte* slot = pixels_.get() + image.slot * (shape_.elements() / shape_.n);
      tasks.push_back({reinterpret_cast<const std::uint8_t*>(targets[i].rgb), image.height,
                       image.width, image.crop, reinterpret_cast<std::uint8_t*>(slot)});
    }
    crop_kernel(library_->stream(), shape_, tasks)();
    // The scratch and the encoded bytes may be reused only after this wait.
    library_->wait_for_stream();
  }

  Shape shape_;
  Index scratch_bytes_;
  DeviceMemory scratch_;
  DeviceMemory pixels_;
  std::unique_ptr<JpegLibrary> library_;
};

}  // namespace

std::unique_ptr<DeviceDecoder> make_gpu_decoder(Backend& backend,
                                                std::unique_ptr<JpegLibrary> library, Shape batch,
                                                Index scratch_bytes) {
  return std::make_unique<GpuDecoder>(backend, std::move(library), batch, scratch_bytes);
}

}  // namespace residua::cuda
