// Training on images of many bands and of more than eight bits, as a user would.
#include "base/binary.h"
#include "base/random.h"
#include "data/image/decode.h"
#include "support/program.h"
#include "weights/model_card.h"

namespace residua::testing {
namespace {

class Instruments : public ProgramTest {
 protected:
  /// Gives a sample from the image's class, the row, the band and a source of noise.
  using Sample = std::function<Index(Index, Index, Index, Random&)>;

  /// Writes two classes of 16-bit TIFFs of 8x8 pixels.
  void write_set(const std::string& folder, int bands, const Sample& sample,
                 Index per_class = 4) const {
    Random random(1, Purpose::checking);
    for (const char* split : {"train", "val"}) {
      for (Index image = 0; image < 2 * per_class; ++image) {
        std::vector<std::uint16_t> values(std::size_t{64} * bands);
        for (Index i = 0; i < std::ssize(values); ++i)
          values[i] =
              static_cast<std::uint16_t>(sample(image % 2, i / bands / 8, i % bands, random));
        scratch.write(
            fmt::format("{}/{}/{}/{}.tif", folder, split, image % 2 == 0 ? "a" : "b", image),
            encode_tiff({std::string(bytes_in(values)), 8, 8, bands, 16}));
      }
    }
  }

  static Index last_of_13_tells(Index label, Index /*row*/, Index band, Random& random) {
    return 500 * band + random.below(1000) + (band == 12 ? 700 * label : 0);
  }

  [[nodiscard]] double accuracy_of(const std::string& flags) const {
    return result_of("train --no-save --batch-size 16 --data " + flags)["val_top1"];
  }

  [[nodiscard]] SafetensorsFile weights_of(const std::string& run) const {
    return SafetensorsFile::read(scratch.path() / run / "model.safetensors");
  }
};

TEST_F(Instruments, AThirteenthBandIsLearnt) {
  write_set("tiles", 13, last_of_13_tells, 64);
  EXPECT_GT(accuracy_of("tiles"), 0.95);
  EXPECT_LT(accuracy_of("tiles --bands 1,2,3,4,5,6,7,8,9,10,11,12"), 0.7);
}

TEST_F(Instruments, TheLowByteIsLearnt) {
  // Every value of a high byte rounds to the same eight bits.
  const auto low_byte = [](Index label, Random& random) { return 60 * label + random.below(60); };
  write_set(
      "flat", 1,
      [&](Index label, Index, Index, Random& random) {
        return 0x8000 + 16 + low_byte(label, random);
      },
      64);
  EXPECT_GT(accuracy_of("flat"), 0.95);
  EXPECT_LT(accuracy_of("flat --pixel-type uint8"), 0.7);
  write_set(
      "ramp", 1,
      [&](Index label, Index row, Index, Random& random) {
        return 0x8000 + 256 * row + 16 + low_byte(label, random);
      },
      64);
  EXPECT_GT(accuracy_of("ramp"), 0.95);
}

TEST_F(Instruments, TheRangesAreSaidAndSavedAndARunResumesAndRepeats) {
  write_set("tiles", 13, last_of_13_tells);
  const std::string train =
      "train --data tiles --epochs 2 --batch-size 4 --image-size 6x10 --fit pad --rotate 20 "
      "--mixup 1 "
      "--cutmix 1 --random-erase 0.5 --color-jitter 0.2 --auto-augment trivial --deterministic";
  const std::string heading = run(train + " --out whole").out;
  EXPECT_THAT(heading, HasSubstr("images of 6x10x13"));
  EXPECT_THAT(heading, ::testing::ContainsRegex("found from the images.*-range 0:1000,500:1500,"));
  EXPECT_EQ(weights_of("whole").metadata().at("residua.format_version"), "2");
  EXPECT_THAT(read_card(weights_of("whole")).preprocessing.decoding.ranges.at(12),
              ElementsAre(6000, 7700));

  EXPECT_EQ(run(train + " --out broken --time-limit 0").exit_code, 75);
  expect_error("train --out broken --intensity-range 0,9000", 2, "already holds another run");
  result_of("train --out broken --deterministic --ram-cache 0");
  result_of("train --config whole/config.yaml --out again");
  for (const std::string other : {"broken", "again"})
    EXPECT_EQ(scratch.read(other + "/model.safetensors"), scratch.read("whole/model.safetensors"));
}

TEST_F(Instruments, EightBitsOfSixteenStayInFormatOneAndSeeWhatAPngWouldShow) {
  write_set("tiles", 13, last_of_13_tells);
  result_of(
      "train --data tiles --steps 2 --bands 13,2,1 --intensity-range 0,8000 --pixel-type uint8 "
      "--out run");
  EXPECT_EQ(weights_of("run").metadata().at("residua.format_version"), "1");
  const std::string tiff = scratch.read("tiles/val/a/0.tif");
  scratch.write("0.png", encode_png(decode_image(as_byte_view(tiff),
                                                 {.ranges = {{0, 8000}}, .bands = {13, 2, 1}})));
  const auto logits = [&](const std::string& arguments) {
    return result_of("predict --weights run --logits " + arguments)["predictions"][0]["logits"];
  };
  EXPECT_EQ(logits("tiles/val/a/0.tif"), logits("0.png --bands 1,2,3 --intensity-range 0,255"));
}

TEST_F(Instruments, RgbWeightsTakeEveryBandButGreyStaysRgb) {
  write_data();
  result_of("train --data data --image-size 8 --steps 1 --out rgb");
  write_set("tiles", 13, last_of_13_tells);
  const std::string train = "train --weights rgb --steps 1 --data ";
  EXPECT_THAT(run(train + "tiles --out bands").out, HasSubstr("adapted from 3 to 13 channels"));
  for (int i = 0; i < 4; ++i)
    scratch.write(fmt::format("grey/{}/{}.png", i % 2, i), encode_png(noise_image(8, 8, 1, i)));
  result_of(train + "grey --out plain");
  EXPECT_EQ(weights_of("plain").metadata().at("residua.preprocessing"),
            weights_of("rgb").metadata().at("residua.preprocessing"));
  EXPECT_EQ(result_of(train + "grey --channels 1 --no-save")["image_shape"][2], 1);

  expect_error("predict --weights rgb tiles/val/a/0.tif", 3, "--bands");
  expect_error("predict --weights bands grey/0/0.png", 3, "but the network takes 13");
  expect_error("predict --weights bands tiles/val --bands 1,2", 2, "has 2 bands");
  expect_error("train --weights bands --data grey", 3, "only weights for grey or RGB");
}

TEST_F(Instruments, TheDataCommandsAndBenchTakeEveryBand) {
  write_set("tiles", 13, last_of_13_tells);
  const ProgramRun check = run("data check tiles");
  EXPECT_EQ(check.exit_code, 0);
  EXPECT_THAT(check.out, HasSubstr("all 13 bands"));
  result_of("data preview tiles --rotate quarter");
  EXPECT_EQ(decode_image(as_byte_view(scratch.read("preview.png"))).channels, 3);
  result_of("data pack tiles --out records");
  EXPECT_EQ(result_of("data bench records --steps 2")["image_shape"][2], 13);
  expect_error("data pack tiles --out small --bands 1,2", 2, "become grey or RGB");
  EXPECT_EQ(
      result_of("bench --model resnet20 --channels 32 --image-size 8x12 --batch-size 2 --steps 1")
          ["image_shape"],
      nlohmann::json({8, 12, 32}));
}

TEST_F(Instruments, OptionsThatDoNotSuitTheBandsAreRefused) {
  write_set("tiles", 13, last_of_13_tells);
  for (const auto& [flags, words] : {std::pair{"--mean 0.1,0.2,0.3", "has 3 numbers"},
                                     {"--intensity-range 0:1,0:2", "has 2 ranges"},
                                     {"--pixel-type uint8", "is for grey and RGB"},
                                     {"--channels 5 --bands 1,2", "has 2 bands"},
                                     {"--hue-jitter 0.1", "have no hue"},
                                     {"--channels 33", "from 1 to 32"},
                                     {"--image-size 8x", "a height and a width"},
                                     {"--rotate 200", "largest angle"}})
    expect_error(fmt::format("train --data tiles {}", flags), 2, words);
  expect_error("train --data tiles --channels 5", 3, "has 13 channels, but the network takes 5");
  write_set("spectra", 33, last_of_13_tells);
  expect_error("train --data spectra", 3, "have 33 bands");
}

}  // namespace
}  // namespace residua::testing
