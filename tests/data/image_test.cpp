#include "data/image/decode.h"
#include "data/image/resample.h"
#include "data/image/transform.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Image decode(const std::string& encoded) { return decode_image(as_byte_view(encoded)); }

std::string refusal_of(const std::string& encoded) {
  return error_from(ErrorKind::data, [&] { decode(encoded); });
}

TEST(Decode, PngIsExactAndJpegIsClose) {
  const Image colour = noise_image(7, 9, 3);
  EXPECT_EQ(decode(encode_png(colour)).pixels, colour.pixels);
  const Image grey = noise_image(9, 17, 1);
  const Image decoded = decode(encode_jpeg(grey));
  ASSERT_EQ(decoded.pixels.size(), grey.pixels.size());
  for (std::size_t i = 0; i < grey.pixels.size(); ++i)
    EXPECT_NEAR(decoded.pixels[i], grey.pixels[i], 2);
}

TEST(Decode, RefusesWhatIsCutShortOrTooLarge) {
  const Image image = noise_image(32, 32, 3);
  std::string jpeg = encode_jpeg(image);
  EXPECT_THAT(refusal_of(jpeg.substr(0, jpeg.size() / 2)), HasSubstr("JPEG"));
  EXPECT_THAT(refusal_of(encode_png(image).substr(0, 900)), HasSubstr("cut short"));
  EXPECT_THAT(refusal_of(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of("<html>"), HasSubstr("neither a JPEG nor a PNG"));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT(refusal_of(jpeg), HasSubstr("60000x60000 image is empty or past the limit"));
}

TEST(Decode, DamageGivesAnImageOrADataError) {
  const Image image = noise_image(12, 12, 3);
  for (const std::string& encoded : {encode_png(image), encode_jpeg(image)}) {
    for (std::uint64_t seed = 0; seed < 400; ++seed) {
      try {
        const Image decoded = decode(damaged(encoded, seed));
        EXPECT_EQ(std::ssize(decoded.pixels), decoded.height * decoded.width * decoded.channels);
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::data) << seed;
      }
    }
  }
}

TEST(Resample, AveragesUnderATriangle) {
  const Image line{1, 4, 1, {0, 70, 140, 210}};
  EXPECT_THAT(resample(line, {{0, 1}, {0, 4}}, 1, 2).pixels, ElementsAre(50, 160));
  EXPECT_THAT(resample(line, {{0, 1}, {1, 2}}, 1, 2).pixels, ElementsAre(70, 140));
}

TEST(Transform, KeepsTheMiddleAndConvertsChannels) {
  const Image line{1, 3, 3, {9, 9, 9, 255, 0, 0, 9, 9, 9}};
  const Random random(0, Purpose::checking);
  EXPECT_THAT(transform(line, {1, 1, 1, 1, {}}, Augment::none, random).pixels, ElementsAre(76));
  EXPECT_THAT(transform({1, 1, 1, {5}}, {1, 1, 3, 1, {}}, Augment::none, random).pixels,
              ElementsAre(5, 5, 5));
}

TEST(Transform, GivesTheTargetShapeFromAnyShape) {
  Random sizes(1, Purpose::checking);
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Image image = blank_image(1 + sizes.below(40), 1 + sizes.below(40), 3);
    std::ranges::fill(image.pixels, 200);
    const Preprocessing target{
        1 + sizes.below(20), 1 + sizes.below(20), 3, sizes.uniform(0.5, 1), {}};
    const Image result = transform(image, target, seed % 2 == 0 ? Augment::none : Augment::imagenet,
                                   Random(seed, Purpose::augmentation));
    ASSERT_EQ(result.pixels, Bytes(target.height * target.width * 3, 200)) << seed;
  }
}

TEST(Transform, CropFlipReachesEveryShiftInBothOrientations) {
  Image image = blank_image(16, 16, 1);
  image.pixels[8 * 16 + 4] = 255;
  std::set<Index> positions;
  for (std::uint64_t seed = 0; seed < 1000; ++seed) {
    const Bytes pixels = transform(image, {16, 16, 1, 1, {}}, Augment::crop_flip,
                                   Random(seed, Purpose::augmentation))
                             .pixels;
    ASSERT_EQ(std::ranges::count(pixels, 255), 1);
    positions.insert(std::ranges::find(pixels, 255) - pixels.begin());
  }
  EXPECT_EQ(positions.size(), 5U * 5 * 2);
}

}  // namespace
}  // namespace residua::testing
