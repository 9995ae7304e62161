// The warnings of labels that make no sense, and of pixels that decoding ruins.
#include "base/binary.h"
#include "base/text.h"
#include "data/label_checks.h"
#include "data/pixel_audit.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;

std::string warnings_of(const std::vector<std::string>& classes, int per_class = 2) {
  ImageSet set{"set", "", {}, classes};
  for (int i = 0; i < per_class * std::ssize(classes); ++i) set.labels.push_back(i / per_class);
  std::string all;
  warn_of_odd_classes(set, {[&](const std::string& text) { all += text; }});
  return all;
}

TEST(LabelChecks, NameEachKindOfNonsense) {
  EXPECT_THAT(warnings_of({"a"}), HasSubstr("only the class"));
  EXPECT_THAT(warnings_of({"a", "b", "c", "d", "e", "f"}, 1), HasSubstr("6 classes for 6 images"));
  EXPECT_THAT(warnings_of({"1", "2.5", "3.25"}), HasSubstr("measurements"));
  EXPECT_THAT(warnings_of({"1", "2", "n/a"}), HasSubstr("not a number"));
  EXPECT_THAT(warnings_of({"fern", "moss", "fern moss"}), HasSubstr("combine 2 labels"));
  EXPECT_THAT(warnings_of({"a|b", "b|c"}), HasSubstr("combine 3 labels"));
  for (const char* twin :
       {"Tall Fern", "tall_fern", "tall fern.", "\uff54all fern", "tall  fern", "tall\u00a0fern",
        "tall fe\xcc\x81rn", "tall f\xc3\xa9rn", "tall fern\xe2\x80\x8b"})
    EXPECT_THAT(warnings_of({"tall fern", twin}), HasSubstr("are taken as two classes")) << twin;
  EXPECT_EQ(warnings_of({"a", "A", "lion", "sea lion", "A+", "A-", "-1", "1"}), "");
}

std::string audit_of(const std::string& file, const DecodeOptions& options = {}) {
  PixelAudit audit;
  audit.add(PixelAudit(decode_image(as_byte_view(file), options)));
  return join(audit.warnings("set", options), "\n");
}

template <class T>
std::string ramp(double low, double high, int format) {
  std::vector<T> values;
  values.reserve(100);
  for (int i = 0; i < 100; ++i) values.push_back(static_cast<T>(low + (high - low) * i / 99));
  return encode_tiff({std::string(bytes_in(values)), 10, 10, 1, 8 * sizeof(T), format});
}

TEST(PixelAudit, AdvisesARangeThatEndsItsWarning) {
  const std::vector<std::tuple<std::string, std::string, IntensityRange>> cases{
      {ramp<float>(-30, -5, 3), "black", {-30, -5}},
      {ramp<float>(20, 5000, 3), "white", {0, 5000}},
      {ramp<std::int16_t>(-1000, 1500, 2), "flat", {-1000, 1500}},
      {ramp<std::uint16_t>(32768, 33700, 1), "flat", {32760, 33700}},
      {ramp<std::uint16_t>(0, 4000, 1), "black", {0, 4095}}};
  for (const auto& [file, look, range] : cases) {
    EXPECT_THAT(audit_of(file), HasSubstr(fmt::format("{}. Add --intensity-range {},{}.", look,
                                                      range[0], range[1])));
    EXPECT_EQ(audit_of(file, {.ranges = {range}}), "");
  }
  EXPECT_EQ(audit_of(ramp<float>(0, 1, 3)), "");
  EXPECT_EQ(audit_of(ramp<std::uint16_t>(0, 65535, 1)), "");
  EXPECT_EQ(audit_of(ramp<std::uint16_t>(0, 4000, 1), {.ranges = {{1000, 2000}}}), "");
}

TEST(PixelAudit, PassesOverAMarkForMissingData) {
  const auto with_border = [](float border, float low, float high) {
    return encode_tiff(
        {std::string(bytes_in(std::vector{border, border, low, high})), 2, 2, 1, 32, 3});
  };
  EXPECT_EQ(audit_of(with_border(-9999, 0, 1)), "");
  EXPECT_THAT(audit_of(with_border(-9999, 100, 900)), HasSubstr("--intensity-range 100,900."));
}

TEST(PixelAudit, NamesADroppedBand) {
  const std::string tiff = encode_tiff({.samples = "abcdefgh", .width = 2, .channels = 4});
  EXPECT_THAT(audit_of(tiff), HasSubstr("band 4 is dropped from 1 of 1"));
  const DecodeOptions chosen{.bands = {4, 1, 2}};
  EXPECT_EQ(audit_of(tiff, chosen), "");
  EXPECT_EQ(as_text(decode_image(as_byte_view(tiff), chosen).pixels), "dabhef");
}

TEST(PixelAudit, NoticesInkThatOnlyTransparencyShows) {
  // Both colours are black, and the first is transparent.
  std::string gif = sample_gif();
  gif.replace(gif.find("\xff\xff\xff"), 3, "\0\0\0!\xf9\x04\x01\0\0\0\0"s);
  EXPECT_THAT(audit_of(gif), HasSubstr("Add --background white"));
  const DecodeOptions on_white{.background = Background::white};
  EXPECT_EQ(audit_of(gif, on_white), "");
  EXPECT_THAT(with_channels(decode_image(as_byte_view(gif), on_white), 1).pixels,
              ElementsAre(255, 0));
}

}  // namespace
}  // namespace residua::testing
