// Pixels as floats, in any number of bands; the ranges that are found for them; and framing.
#include <numeric>
#include <set>

#include "base/binary.h"
#include "base/text.h"
#include "data/augment/effects.h"
#include "data/intensity.h"
#include "data/loader.h"
#include "data/render.h"
#include "data/survey.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using ::testing::FloatNear;
using ::testing::Pointwise;

std::vector<float> levels_of(const Image& image) {
  return visit_samples(
      image, [](auto levels) { return std::vector<float>(levels.begin(), levels.end()); });
}

Bytes float_tiff(const std::vector<float>& values, int height, int bands, int pages = 1) {
  const int width = static_cast<int>(values.size()) / height / bands;
  const std::string file =
      encode_tiff({std::string(bytes_in(values)), height, width, bands, 32, 3, pages});
  return {file.begin(), file.end()};
}

Preprocessing input_of(Index height, Index width, Index channels, Fit fit = Fit::crop) {
  Preprocessing input{
      .height = height, .width = width, .crop_ratio = 1, .statistics = {}, .fit = fit};
  input.set_channels(channels);
  return input;
}

Image input_from(const StoredImage& stored, const Preprocessing& target,
                 const std::optional<Augmentation>& augmentation = {}, std::uint64_t seed = 0) {
  Image result = blank_image(target.height, target.width, target.channels, target.decoding.type);
  std::ranges::fill(result.pixels, 1);
  Renderer{target, augmentation}.render(stored, {seed, Purpose::augmentation}, result.canvas());
  return result;
}

TEST(Bands, EachHasItsOwnRangeAndIsNotRounded) {
  const DecodeOptions options{
      .ranges = {{0, 1020}, {-255, 0}}, .bands = {5, 2}, .type = DType::f32};
  EXPECT_THAT(levels_of(decode_image(float_tiff({0, -0.5, 0, 0, 1, 0, NAN, 0, 0, INFINITY}, 1, 5),
                                     options)),
              ElementsAre(0.25, 254.5, 255, 0));
}

TEST(Bands, AFileWithMoreOrFewerThanTheNetworkTakesIsRefused) {
  for (const int pages : {4, 6}) {
    const auto decode = [&] {
      std::ignore = decode_image(float_tiff({1}, 1, 1, pages), input_of(1, 1, 5).decoding);
    };
    EXPECT_THAT(error_from(ErrorKind::data, decode),
                HasSubstr(fmt::format("has {} channels, but the network takes 5", pages)));
  }
}

TEST(Bands, RangesHoldTheBulkWhateverMarksAndHotPixelsThereAre) {
  Random random(1, Purpose::checking);
  std::vector<float> values;
  for (int pixel = 0; pixel < 2000; ++pixel) {
    const auto usual = static_cast<float>(random.uniform(100, 200));
    float marked = pixel % 3 == 0 ? -9999 : usual;
    if (pixel == 1) marked = 6e4;
    values.insert(values.end(), {usual, pixel % 2 == 0 ? NAN : usual, pixel == 7 ? 1e9F : usual,
                                 marked, pixel == 7 ? 3.0F : 0, 5, NAN});
  }
  const PixelAudit audit(decode_image(float_tiff(values, 40, 7), input_of(1, 1, 7).decoding));
  EXPECT_EQ(ranges_as_text(audit.ranges()), "100:200,100:200,100:250,50:250,0:3,0:5,0:1");
}

TEST(Bands, ImagesInOtherUnitsThanTheRangesAreWarnedOf) {
  const DecodeOptions trained{
      .ranges = {{0, 9000}, {500, 4000}}, .type = DType::f32, .band_count = 2};
  const auto warnings = [&](ByteView file) {
    return join(PixelAudit(decode_image(file, trained)).warnings("set", trained), "");
  };
  EXPECT_EQ(warnings(float_tiff({20, 600, 21, 601}, 1, 2)), "");
  EXPECT_THAT(warnings(float_tiff({0.1F, 0.2F, 0.3F, 0.4F}, 1, 2)), HasSubstr("of channel 2"));
  const DecodeOptions grey{.ranges = {{0, 9000}}, .type = DType::f32};
  EXPECT_THAT(PixelAudit(decode_image(float_tiff({0.1F, 0.9F}, 1, 1), grey)).warnings("set", grey),
              ElementsAre(HasSubstr("come out black")));
  EXPECT_THAT(PixelAudit(decode_image(as_byte_view(encode_png(noise_image(4, 4, 1))), grey))
                  .warnings("set", grey),
              ElementsAre(HasSubstr("eight bits a sample")));
}

TEST(Floats, AreRenderedAsBytesAreButForTheRounding) {
  const std::string png = encode_png(smooth_image(45, 60));
  const Bytes file(png.begin(), png.end());
  const Augmentation augmentation{.crop = Augment::imagenet,
                                  .flip = Flip::both,
                                  .rotation = {true, 20},
                                  .erase_probability = 0.5};
  for (std::uint64_t seed = 0; seed < 36; ++seed) {
    Preprocessing target = input_of(20, 50, seed % 4 == 0 ? 1 : 3, static_cast<Fit>(seed % 3));
    const Image bytes = input_from(file, target, augmentation, seed);
    target.decoding.type = DType::f32;
    ASSERT_THAT(levels_of(input_from(file, target, augmentation, seed)),
                Pointwise(FloatNear(2), levels_of(bytes)))
        << seed;
  }
}

TEST(Floats, TakeEachEffectAsBytesDo) {
  using namespace effect;
  const std::vector<void (*)(const Canvas&)> effects{
      [](const Canvas& canvas) { scale_brightness(canvas, 1.3); },
      [](const Canvas& canvas) { scale_contrast(canvas, 0.6); },
      [](const Canvas& canvas) { scale_saturation(canvas, 1.7); },
      [](const Canvas& canvas) { scale_sharpness(canvas, 1.8); },
      [](const Canvas& canvas) { turn_hue(canvas, -0.2); },
      [](const Canvas& canvas) { posterize(canvas, 3); },
      [](const Canvas& canvas) { solarize(canvas, 100); },
      [](const Canvas& canvas) { warp(canvas, {.xy = 0.3}); },
      autocontrast,
      equalize};
  for (std::size_t i = 0; i < effects.size(); ++i) {
    Image bytes = noise_image(30, 40, 3);
    for (std::uint8_t& level : bytes.pixels) level = level / 2 + 40;
    const std::vector<float> before = levels_of(bytes);
    Image floats = decode_image(as_byte_view(encode_png(bytes)), {.type = DType::f32});
    effects[i](bytes.canvas());
    effects[i](floats.canvas());
    EXPECT_NE(levels_of(floats), before) << i;
    EXPECT_THAT(levels_of(floats), Pointwise(FloatNear(1.5), levels_of(bytes))) << i;
  }
}

TEST(Floats, AreMixedByTheirShareWhateverTheCacheAndTheRanks) {
  ImageSet set{.origin = "bands", .labels = {0, 1, 2, 3, 4, 5}};
  const auto level = [](Index label) { return static_cast<float>(label) / 1024; };
  set.read = [=](Index i) {
    return float_tiff(std::vector(std::size_t{8} * 8 * 5, level(i)), 8, 5);
  };
  for (const Augmentation& augmentation : {Augmentation{.mixup = 1}, Augmentation{.cutmix = 1}}) {
    LoaderOptions options{input_of(8, 8, 5), {6}, augmentation};
    Loader whole(set, options);
    std::ignore = whole.load(0);
    Batch batch = whole.load(1);
    for (Index slot = 0; slot < 6; ++slot) {
      const auto levels =
          Canvas{8, 8, 5, &batch.pixels[slot * batch.image_bytes()], DType::f32}.samples<float>();
      const Partner partner = batch.partners[slot];
      EXPECT_NEAR(std::accumulate(levels.begin(), levels.end(), 0.0) / (320 * 255),
                  std::lerp(level(batch.labels[slot]), level(partner.label), partner.share), 1e-7);
    }
    options.cache_bytes = 0;
    options.sharding = {3, 1, 2};
    EXPECT_EQ(Loader(set, options).load(1).pixels,
              Bytes(batch.pixels.begin() + 3 * batch.image_bytes(), batch.pixels.end()));
  }
}

TEST(Floats, AreShownByTheirFirstBands) {
  for (const auto& [channels, shown] :
       {std::pair<Index, Bytes>{1, {11}}, {2, {21, 31, 0}}, {5, {51, 61, 71}}}) {
    Batch batch({2, 1, 1, channels}, DType::f32);
    for (float level = 0.7F;
         float& sample : Canvas{2, 1, channels, batch.pixels.data(), DType::f32}.samples<float>())
      sample = std::exchange(level, level + 10);
    EXPECT_EQ(viewable_image(batch, 1).pixels, shown);
  }
}

TEST(Framing, PadAndStretchKeepTheWholeImage) {
  const Image line{1, 3, 1, {10, 20, 30}};
  EXPECT_THAT(input_from(line, input_of(3, 3, 1, Fit::pad)).pixels,
              ElementsAre(0, 0, 0, 10, 20, 30, 0, 0, 0));
  EXPECT_THAT(input_from(line, input_of(2, 3, 1, Fit::stretch)).pixels,
              ElementsAre(10, 20, 30, 10, 20, 30));
  std::set<Bytes> shifted;
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Augmentation shifts{.crop = Augment::crop_flip, .pad = 1};
    shifted.insert(input_from(line, input_of(3, 3, 1, Fit::pad), shifts, seed).pixels);
  }
  EXPECT_EQ(shifted.size(), 9U);
  EXPECT_TRUE(shifted.contains({0, 10, 20, 0, 0, 0, 0, 0, 0}));
}

TEST(Framing, QuarterTurnsGiveAllFourAndNoMirrorImage) {
  std::set<Bytes> seen;
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    seen.insert(input_from(Image{1, 3, 1, {1, 2, 3}}, input_of(3, 3, 1, Fit::pad),
                           Augmentation{.rotation = {.quarter_turns = true}}, seed)
                    .pixels);
    seen.insert(input_from(Image{2, 2, 1, {1, 2, 3, 4}}, input_of(2, 2, 1),
                           Augmentation{.rotation = {.quarter_turns = true}}, seed)
                    .pixels);
  }
  EXPECT_EQ(seen, (std::set<Bytes>{{1, 2, 3, 4},
                                   {2, 4, 1, 3},
                                   {4, 3, 2, 1},
                                   {3, 1, 4, 2},
                                   {0, 0, 0, 1, 2, 3, 0, 0, 0},
                                   {0, 0, 0, 3, 2, 1, 0, 0, 0},
                                   {0, 1, 0, 0, 2, 0, 0, 3, 0},
                                   {0, 3, 0, 0, 2, 0, 0, 1, 0}}));
}

TEST(Framing, AJpegIsFramedAsItsUprightPixelsAre) {
  const Augmentation augmentation{
      .crop = Augment::imagenet, .flip = Flip::both, .rotation = {.quarter_turns = true}};
  for (std::uint64_t seed = 0; seed < 96; ++seed) {
    const std::string file =
        with_orientation(encode_jpeg(smooth_image(40, 90), 98), static_cast<int>(1 + seed % 8));
    const Bytes jpeg(file.begin(), file.end());
    const Preprocessing target = input_of(36, 24, 3, static_cast<Fit>(seed % 3));
    const Image direct = input_from(jpeg, target, augmentation, seed);
    ASSERT_THAT(levels_of(direct),
                Pointwise(FloatNear(9),
                          levels_of(input_from(decode_image(jpeg), target, augmentation, seed))))
        << seed;
    if (const auto kept = Renderer{target, augmentation}.decoded_for_keeping(jpeg, 1 << 20)) {
      ASSERT_EQ(input_from(*kept, target, augmentation, seed).pixels, direct.pixels) << seed;
    }
  }
}

TEST(Effects, RotationInterpolatesARampExactly) {
  Image image = blank_image(9, 9, 2, DType::f32);
  const std::span<float> levels = image.canvas().samples<float>();
  for (Index y = 0; y < 9; ++y) {
    for (Index x = 0; x < 9; ++x) {
      levels[2 * (9 * y + x)] = static_cast<float>(x + 1);
      levels[2 * (9 * y + x) + 1] = static_cast<float>(y + 1);
    }
  }
  effect::rotate(image.canvas(), 30);
  // This pixel is two to the right of the centre, which is at (5, 5).
  constexpr Index pixel = 9 * 4 + 6;
  EXPECT_NEAR(levels[2 * pixel], 5 + std::sqrt(3), 1e-5);
  EXPECT_NEAR(levels[2 * pixel + 1], 6, 1e-5);
  EXPECT_EQ(levels[0], 0);
}

}  // namespace
}  // namespace residua::testing
