#include "base/binary.h"
#include "data/image/decode.h"
#include "data/image/resample.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;

Image decode(const std::string& encoded, const DecodeOptions& options = {}) {
  return decode_image(as_byte_view(encoded), options);
}

std::string refusal_of(const std::string& encoded) {
  return error_from(ErrorKind::data, [&] { decode(encoded); });
}

template <class T>
std::string tiff_of(const std::vector<T>& values, int format) {
  return encode_tiff({.samples = std::string(bytes_in(values)),
                      .width = static_cast<int>(values.size()),
                      .bits = 8 * sizeof(T),
                      .format = format});
}

TEST(Decode, PngIsExactAndJpegIsClose) {
  const Image colour = noise_image(7, 9, 3);
  EXPECT_EQ(decode(encode_png(colour)).pixels, colour.pixels);
  const Image grey = noise_image(9, 17, 1);
  const Image decoded = decode(encode_jpeg(grey, 100));
  ASSERT_EQ(decoded.pixels.size(), grey.pixels.size());
  for (std::size_t i = 0; i < grey.pixels.size(); ++i)
    EXPECT_NEAR(decoded.pixels[i], grey.pixels[i], 2);
}

TEST(Decode, RefusesByName) {
  const Image image = noise_image(32, 32, 3);
  std::string jpeg = encode_jpeg(image, 100);
  EXPECT_THAT(refusal_of(jpeg.substr(0, jpeg.size() / 2)), HasSubstr("JPEG"));
  EXPECT_THAT(refusal_of(encode_png(image).substr(0, 900)), HasSubstr("cut short"));
  EXPECT_THAT(refusal_of(""), HasSubstr("empty"));
  EXPECT_THAT(refusal_of("<html>"), HasSubstr("not a JPEG, PNG"));
  EXPECT_THAT(refusal_of("GIF89a"), HasSubstr("damaged GIF"));
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xea\x60\xea\x60");
  EXPECT_THAT(refusal_of(jpeg), HasSubstr("60000x60000 image is empty or past the limit"));
  EXPECT_THAT(refusal_of(bitmap(90000, 90000, 24, 0, "", "")), HasSubstr("past the limit"));
  EXPECT_THAT(refusal_of(bitmap(9000, 9000, 24, 0, "", "")), HasSubstr("cut short"));
  EXPECT_THAT(refusal_of(encode_tiff({.samples = "abcde", .channels = 5})),
              HasSubstr("5 channels"));
  EXPECT_THAT(refusal_of(encode_tiff({.samples = "a", .pages = 2})), HasSubstr("several pages"));
}

TEST(Decode, DeepSamplesAreScaledToTheirRangeOrAGivenOne) {
  const std::string twelve_bits = tiff_of<std::uint16_t>({0, 2048, 4095}, 1);
  EXPECT_THAT(decode(twelve_bits).pixels, ElementsAre(0, 8, 16));
  EXPECT_EQ(decode(twelve_bits).losses.values.at(0).most, 4095);
  EXPECT_THAT(decode(twelve_bits, {.ranges = {{0, 4095}}}).pixels, ElementsAre(0, 128, 255));
  EXPECT_THAT(decode(tiff_of<std::int16_t>({-2000, 0, 500}, 2), {.ranges = {{-1000, 1000}}}).pixels,
              ElementsAre(0, 128, 191));
  EXPECT_THAT(decode(tiff_of<float>({0.2F, NAN, 7}, 3)).pixels, ElementsAre(51, 0, 255));
  EXPECT_THAT(decode(encode_tiff({.samples = "\x80\x0f\xff", .width = 2, .bits = 12})).pixels,
              ElementsAre(128, 255));
}

TEST(Decode, BmpRunsAndRowOrder) {
  const std::string greys = "\x0a\x0a\x0a\0\x14\x14\x14\0"s;
  EXPECT_THAT(decode(bitmap(4, 2, 8, 1, greys, "\x04\x01\0\0\0\x03\1\0\1\0\0\x01"s)).pixels,
              ElementsAre(20, 10, 20, 10, 20, 20, 20, 20));
  EXPECT_THAT(decode(bitmap(3, 1, 4, 2, greys, "\x03\x10\0\x01"s)).pixels, ElementsAre(20, 10, 20));
  EXPECT_THAT(decode(bitmap(1, -2, 24, 0, "", "abc def ")).pixels,
              ElementsAre('c', 'b', 'a', 'f', 'e', 'd'));
}

TEST(Decode, ExifTurnsAnImageUnlessSwitchedOff) {
  const std::string jpeg = with_orientation(encode_jpeg(smooth_image(16, 32), 95), 6);
  const Image upright = decode(jpeg);
  ASSERT_EQ(upright.height, 32);
  EXPECT_GT(upright.at(0, 0)[0], 200);  // The stored bottom, which is red, is now on the left.
  EXPECT_EQ(decode(jpeg, {.exif = false}).height, 16);
}

TEST(Resample, AveragesUnderATriangle) {
  const Image line{1, 4, 1, {0, 70, 140, 210}};
  EXPECT_THAT(resample(line, {{0, 1}, {0, 4}}, 1, 2).pixels, ElementsAre(50, 160));
  EXPECT_THAT(resample(line, {{0, 1}, {0, 4, true}}, 1, 2).pixels, ElementsAre(160, 50));
  EXPECT_THAT(resample(line, {{0, 1}, {0, 4, false, 1}}, 1, 2).pixels, ElementsAre(0, 50));
  EXPECT_THAT(resample(line, {{0, 1}, {1, 2}}, 1, 2).pixels, ElementsAre(70, 140));
  const Image column{4, 1, 1, line.pixels};
  EXPECT_THAT(resample(column, {{0, 4, true, -1}, {0, 1}}, 2, 1).pixels, ElementsAre(50, 0));
}

}  // namespace
}  // namespace residua::testing
