#include "backend/cuda/gpu_image_store.h"

#include "data/image/resample.h"
#include "data/loader.h"
#include "emulator/emulated_gpu.h"
#include "engine/engine.h"
#include "graph/buffers.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

class ImagesOnTheGpu : public ::testing::Test {
 protected:
  static constexpr Index set_size = 24;
  static constexpr Index batch_size = 4;
  static constexpr Index plenty = Index{1} << 20;

  /// Runs two epochs, checks every batch against the host's, and returns how many slots of the
  /// second epoch's last batches the GPU has cropped. Those are planned after the first has ended.
  Index slots_cropped(LoaderOptions options, Index budget = plenty) {
    const ImageSet set{.origin = "kept",
                       .labels = std::vector<std::int32_t>(set_size),
                       .read = read,
                       .name = [](Index i) { return std::to_string(i); }};
    options.sharding = {batch_size};
    options.max_bad_images = 1;
    options.cache_bytes = 0;
    options.decode_ahead = true;
    Loader on_host(set, options);

    const Shape shape = options.preprocessing.batch_shape(batch_size);
    EmulatedGpu gpu([](const cuda::ConvSpec&) { return std::vector<FakePlan>(1); });
    const Network network(
        [](Value x, int classes) { return linear(x, "fc", {.outputs = classes}); }, shape, 2);
    const DType type = options.preprocessing.decoding.type;
    Engine engine(gpu, network,
                  {.passes = {Pass::inference}, .batch_size = batch_size, .pixel_type = type});
    options.image_store = cuda::make_gpu_image_store(gpu, shape, budget);
    Loader loader(set, options);
    Index cropped = 0;
    for (Index number = 0; number < 2 * set_size / batch_size; ++number) {
      const Batch& batch = loader.load(number);
      const Batch& expected = on_host.load(number);
      engine.feed(batch);
      Bytes pixels(shape.elements() * size_of(type));
      engine.runtime().download(buffer::pixels, 0, pixels.data(), std::ssize(pixels));
      EXPECT_EQ(pixels, expected.pixels) << number;
      EXPECT_EQ(batch.weights, expected.weights) << number;
      if (number >= 8) cropped += std::ssize(batch.on_device);
    }
    return cropped;
  }

  /// On some hosts the GPU gets only the crops that need no filter.
  static bool filters_alike() { return device_resamples_alike({{0, 9}, {0, 9}}, 4, 4); }

  static constexpr Index all = 16;
  static constexpr Augmentation shifts{.crop = Augment::crop_flip, .pad = 3, .flip = Flip::both};
  std::function<StoredImage(Index)> read = [](Index i) { return noise_image(12, 10, 3, i); };
};

TEST_F(ImagesOnTheGpu, AreShiftedAndFlippedAsOnTheHost) {
  for (const Index stored_channels : {1, 3}) {
    read = [=](Index i) { return noise_image(12, 10, stored_channels, i); };
    for (const Index channels : {1, 3}) {
      EXPECT_EQ(slots_cropped({{12, 10, channels, 1, {}}, {}, shifts}), all);
      EXPECT_EQ(slots_cropped({{12, 10, channels, 1, {}, Interpolation::bicubic}, {}}), all);
    }
  }
}

TEST_F(ImagesOnTheGpu, AreResizedAsOnTheHostWhateverTheirFormat) {
  if (!filters_alike()) GTEST_SKIP() << "this host rounds unlike a GPU";
  read = [](Index i) -> StoredImage {
    Image image = noise_image(5 + i % 19, 40 - i, i % 5 == 0 ? 1 : 3, i);
    if (i % 3 == 0) return image;
    const std::string file = i % 3 == 1 ? encode_png(image) : encode_jpeg(image, 90);
    return Bytes(file.begin(), file.end());
  };
  const Augmentation resizes{.crop = Augment::imagenet, .flip = Flip::horizontal};
  EXPECT_EQ(slots_cropped({{12, 14, 3, 1, {}}, {}, resizes}), all);
  EXPECT_EQ(slots_cropped({{12, 14, 1, 1, {}, Interpolation::bicubic}, {}, resizes}), all);
  EXPECT_EQ(slots_cropped({{12, 14, 3, 1, {}}, {}, shifts}), all);
  EXPECT_EQ(slots_cropped({{7, 9, 3, 0.875, {}, Interpolation::bicubic}, {}}), all);
  EXPECT_EQ(slots_cropped({{.height = 7, .width = 9, .statistics = {}, .fit = Fit::stretch}, {}}),
            all);
}

TEST_F(ImagesOnTheGpu, StandInForADamagedImageAndShareABatchWithOneTooLarge) {
  read = [](Index i) -> StoredImage {
    if (i == 17) return Bytes(9);
    return i == 21 ? noise_image(12, 90, 3, i) : noise_image(12, 10, 3, i);
  };
  EXPECT_EQ(slots_cropped({{12, 10, 3, 1, {}}, {}}, set_size * 1000), all - 1);
}

TEST_F(ImagesOnTheGpu, AreLeftToTheHostIfTheSetIsTooLargeOrItMustDoMoreThanCrop) {
  const LoaderOptions plain{{12, 10, 3, 1, {}}, {}, shifts};
  constexpr Index set_bytes = set_size * 12 * 10 * 3;
  EXPECT_EQ(slots_cropped(plain, set_bytes), all);
  EXPECT_EQ(slots_cropped(plain, set_bytes - 1), 0);
  for (const Augmentation& more :
       {Augmentation{.automatic = AutoAugment::trivial}, Augmentation{.colour_jitter = 0.4},
        Augmentation{.erase_probability = 0.5}, Augmentation{.mixup = 1},
        Augmentation{.rotation = {.quarter_turns = true}},
        Augmentation{.rotation = {.degrees = 9}}}) {
    EXPECT_EQ(slots_cropped({plain.preprocessing, {}, more}), 0);
  }
  LoaderOptions other = plain;
  other.preprocessing = {.height = 12, .width = 14, .statistics = {}, .fit = Fit::pad};
  EXPECT_EQ(slots_cropped(other), 0);
  other = plain;
  other.preprocessing.decoding.type = DType::f32;
  EXPECT_EQ(slots_cropped(other), 0);
  // Training may decode such a JPEG at half its size.
  read = [file = encode_jpeg(noise_image(24, 20, 3), 90)](Index) {
    return Bytes(file.begin(), file.end());
  };
  EXPECT_EQ(slots_cropped(plain), 0);
}

}  // namespace
}  // namespace residua::testing
