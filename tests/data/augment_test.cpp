#include <numeric>
#include <set>

#include "data/augment/effects.h"
#include "data/render.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Image rendered(const StoredImage& stored, const Preprocessing& target,
               const std::optional<Augmentation>& augmentation = {}, std::uint64_t seed = 0) {
  Image result = blank_image(target.height, target.width, target.channels);
  Renderer{target, augmentation}.render(stored, {seed, Purpose::augmentation}, result.canvas());
  return result;
}

Image flat_image(Index side, std::uint8_t value) {
  return {side, side, 1, Bytes(side * side, value)};
}

int largest_difference(const Image& one, const Image& other) {
  return std::transform_reduce(
      one.pixels.begin(), one.pixels.end(), other.pixels.begin(), 0,
      [](int a, int b) { return std::max(a, b); }, [](int a, int b) { return std::abs(a - b); });
}

TEST(Render, KeepsTheMiddleAndConvertsChannels) {
  const Image line{1, 3, 3, {9, 9, 9, 255, 0, 0, 9, 9, 9}};
  EXPECT_THAT(rendered(line, {1, 1, 1, 1, {}}).pixels, ElementsAre(76));
  EXPECT_THAT(rendered(flat_image(1, 5), {1, 1, 3, 1, {}}).pixels, ElementsAre(5, 5, 5));
}

TEST(Render, GivesTheTargetShapeFromAnyShape) {
  Random sizes(1, Purpose::checking);
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    Image image = blank_image(1 + sizes.below(90), 1 + sizes.below(90), sizes.coin() ? 1 : 3);
    std::ranges::fill(image.pixels, 200);
    const Preprocessing target{1 + sizes.below(20),
                               1 + sizes.below(20),
                               3,
                               sizes.uniform(0.5, 1),
                               {},
                               sizes.coin() ? Interpolation::bicubic : Interpolation::bilinear};
    const Augmentation augmentation{.crop = seed % 2 == 0 ? Augment::none : Augment::imagenet,
                                    .flip = Flip::both};
    ASSERT_EQ(rendered(image, target, augmentation, seed).pixels,
              Bytes(target.height * target.width * 3, 200))
        << seed;
  }
}

TEST(Render, CropFlipReachesEveryShiftInBothOrientations) {
  Image image = blank_image(16, 16, 1);
  image.pixels[8 * 16 + 4] = 255;
  std::set<Index> positions;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Bytes pixels =
        rendered(image, {16, 16, 1, 1, {}},
                 Augmentation{.crop = Augment::crop_flip, .flip = Flip::horizontal}, seed)
            .pixels;
    ASSERT_EQ(std::ranges::count(pixels, 255), 1);
    positions.insert(std::ranges::find(pixels, 255) - pixels.begin());
  }
  EXPECT_EQ(positions.size(), 5U * 5 * 2);
}

TEST(Render, DecodingOnlyTheCropChangesNothingAtFullScale) {
  const std::string jpeg = encode_jpeg(noise_image(75, 101, 3), 90);
  const Image whole = decode_image(as_byte_view(jpeg));
  const Augmentation augmentation{.crop = Augment::imagenet, .flip = Flip::both};
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Preprocessing target{40, 48, 3, 1, {}, static_cast<Interpolation>(seed % 2)};
    ASSERT_EQ(rendered(Bytes(jpeg.begin(), jpeg.end()), target, augmentation, seed).pixels,
              rendered(whole, target, augmentation, seed).pixels)
        << seed;
  }
}

TEST(Render, ReducedCropsOfEveryOrientationShowTheSamePart) {
  for (int orientation = 1; orientation <= 8; ++orientation) {
    const std::string jpeg = with_orientation(encode_jpeg(smooth_image(301, 403), 98), orientation);
    const Image whole = decode_image(as_byte_view(jpeg));
    for (std::uint64_t seed = 0; seed < 20; ++seed) {
      const Augmentation augmentation{.crop = seed < 15 ? Augment::imagenet : Augment::crop_flip,
                                      .flip = Flip::both};
      const Preprocessing target{24, 32, 3, 1, {}};
      ASSERT_LE(
          largest_difference(rendered(Bytes(jpeg.begin(), jpeg.end()), target, augmentation, seed),
                             rendered(whole, target, augmentation, seed)),
          5)
          << orientation << " " << seed;
    }
  }
}

TEST(Render, EachDistortionVariesTheImageByTheSeedAlone) {
  const Image image = smooth_image(40, 40);
  const Preprocessing target{40, 40, 3, 1, {}};
  for (const Augmentation& augmentation :
       {Augmentation{.automatic = AutoAugment::rand},
        Augmentation{.automatic = AutoAugment::trivial}, Augmentation{.colour_jitter = 0.4},
        Augmentation{.hue_jitter = 0.3}, Augmentation{.erase_probability = 1}}) {
    std::set<Bytes> results;
    for (std::uint64_t seed = 0; seed < 60; ++seed) {
      results.insert(rendered(image, target, augmentation, seed).pixels);
      ASSERT_TRUE(results.contains(rendered(image, target, augmentation, seed).pixels));
    }
    EXPECT_GT(results.size(), 35U);
  }
}

TEST(Effects, WarpTurnsAboutTheCentreAndShiftsOverBlack) {
  Image image{2, 2, 1, {1, 2, 3, 4}};
  effect::warp(image.canvas(), {0, -1, 0, 1, 0, 0});
  EXPECT_THAT(image.pixels, ElementsAre(2, 4, 1, 3));
  effect::warp(image.canvas(), {.x0 = 1});
  EXPECT_THAT(image.pixels, ElementsAre(4, 0, 3, 0));
}

TEST(Mixing, TheShareIsWhatShowsOfThePartner) {
  for (const Augmentation& augmentation : {Augmentation{.mixup = 0.2}, Augmentation{.cutmix = 1}}) {
    double squares = 0;
    constexpr int draws = 2000;
    for (std::uint64_t seed = 0; seed < draws; ++seed) {
      Image black = flat_image(8, 0);
      Image white = flat_image(8, 255);
      const double share =
          mix_pair(black.canvas(), white.canvas(), augmentation, {seed, Purpose::mixing});
      const auto mean = [](const Image& image) {
        return std::accumulate(image.pixels.begin(), image.pixels.end(), 0.0) / (64 * 255);
      };
      ASSERT_NEAR(mean(black), share, 0.003);
      ASSERT_NEAR(mean(white), 1 - share, 0.003);
      squares += (share - 0.5) * (share - 0.5);
    }
    // Beta(a, a) has the variance 1 / (8a + 4).
    if (augmentation.mixup > 0) {
      EXPECT_NEAR(squares / draws, 1 / 5.6, 0.008);
    }
  }
}

}  // namespace
}  // namespace residua::testing
