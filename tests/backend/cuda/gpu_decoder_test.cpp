#include "backend/cuda/gpu_decoder.h"

#include <cstring>
#include <numeric>

#include "data/loader.h"
#include "emulator/emulated_gpu.h"
#include "engine/engine.h"
#include "graph/buffers.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

constexpr Index refused_width = 33;

/// libjpeg in nvJPEG's place.
class FakeJpegLibrary final : public cuda::JpegLibrary {
 public:
  [[nodiscard]] cuda::Stream stream() const override { return nullptr; }

  void decode(std::span<cuda::JpegTarget> targets) override {
    for (cuda::JpegTarget& target : targets) {
      if (target.width == refused_width) continue;
      const Image image = with_channels(decode_image(target.bytes, {.exif = false}), 3);
      std::memcpy(target.rgb, image.pixels.data(), image.pixels.size());
      target.decoded = true;
    }
  }

  void wait_for_stream() override {}
  void hand_over(std::byte* to, const std::byte* from, Index bytes) override {
    std::memcpy(to, from, bytes);
  }
};

/// Besides many that the device takes: a PNG, a refused JPEG, one too large, a turned and a cut
/// one.
ImageSet mixed_images() {
  std::vector<std::string> files{encode_png(noise_image(20, 20, 3)),
                                 encode_jpeg(noise_image(20, refused_width, 3), 90),
                                 encode_jpeg(noise_image(22, 2000, 3), 90),
                                 with_orientation(encode_jpeg(noise_image(20, 22, 3), 90), 6),
                                 encode_jpeg(noise_image(20, 22, 3), 90).substr(0, 700),
                                 with_orientation(encode_jpeg(noise_image(20, 22, 3), 90), 3)};
  for (Index i = 0; i < 50; ++i) {
    files.push_back(encode_jpeg(noise_image(5 + i % 19, 40 + i, i % 5 == 0 ? 1 : 3, i), 90));
  }
  return {.origin = "mixed",
          .labels = std::vector<std::int32_t>(files.size()),
          .read = [files](Index i) { return Bytes(files[i].begin(), files[i].end()); },
          .name = [](Index i) { return std::to_string(i); }};
}

void expect_the_hosts_pixels(LoaderOptions options) {
  const ImageSet set = mixed_images();
  options.sharding = {set.size()};
  options.max_bad_images = 1;
  options.cache_bytes = 0;
  const Batch expected = Loader(set, options).load(0);

  EmulatedGpu gpu([](const cuda::ConvSpec&) { return std::vector<FakePlan>(1); });
  const auto decoder =
      cuda::make_gpu_decoder(gpu, std::make_unique<FakeJpegLibrary>(), expected.shape, 120'000);
  options.decoder = decoder.get();
  options.decode_ahead = true;
  Loader loader(set, options);
  const Batch& batch = loader.load(0);
  EXPECT_EQ(std::ranges::count(batch.on_device, 0), 5);
  EXPECT_EQ(batch.weights, expected.weights);

  const Network network([](Value x, int classes) { return linear(x, "fc", {.outputs = classes}); },
                        batch.shape, 2);
  Engine engine(gpu, network, {{Pass::inference}, Precision::fp32, batch.shape.n});
  engine.feed(batch);
  Bytes pixels(batch.pixels.size());
  engine.runtime().download(buffer::pixels, 0, pixels.data(), std::ssize(pixels));
  for (Index i = 0; i < std::ssize(pixels); ++i) {
    if (batch.weights[i / batch.image_bytes()] == 0) continue;
    ASSERT_NEAR(pixels[i], expected.pixels[i], 1) << i;
  }
}

TEST(GpuDecoder, GivesTheHostsPixelsAndLeavesItWhatItCannotTake) {
  expect_the_hosts_pixels({{12, 10, 3, 0.875, {}, Interpolation::bicubic}, {}});
  expect_the_hosts_pixels(
      {{12, 10, 1, 1, {}}, {}, Augmentation{.crop = Augment::crop_flip, .flip = Flip::both}});
  expect_the_hosts_pixels(
      {{12, 10, 3, 1, {}}, {}, Augmentation{.crop = Augment::imagenet, .flip = Flip::horizontal}});
}

}  // namespace
}  // namespace residua::testing
