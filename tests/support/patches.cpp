#include "support/patches.h"

#include "base/random.h"

namespace residua::testing {

PatchesTest::PatchesTest() {
  std::string table = "path,split,plant,kind,red,blue,grams\n";
  Random random(1, Purpose::checking);
  for (int i = 0; i < 160; ++i) {
    const bool red = i % 2 == 1;
    const bool blue = i % 4 >= 2;
    const Index green = random.below(200);
    Image image = noise_image(16, 16, 3, i);
    for (Index pixel = 0; pixel < 256; ++pixel) {
      std::uint8_t* rgb = &image.pixels[3 * pixel];
      rgb[0] = static_cast<std::uint8_t>(rgb[0] / 8 + (red && pixel < 96 ? 200 : 0));
      rgb[1] = static_cast<std::uint8_t>(rgb[1] / 8 + green);
      rgb[2] = static_cast<std::uint8_t>(rgb[2] / 8 + (blue && pixel >= 160 ? 200 : 0));
    }
    scratch.write(fmt::format("images/{}.png", i), encode_png(image));
    const bool known = i % 5 != 0;
    table += fmt::format("images/{}.png,{},p{},k{},{:d},{},{}\n", i,
                         std::array{"train", "train", "train", "val", "test"}.at(i / 32), i / 4,
                         i % 4, red, known ? fmt::format("{:d}", blue) : "",
                         known ? std::to_string(1000 + green) : "NA");
  }
  scratch.write("patches.csv", table);
}

nlohmann::json PatchesTest::step_by_step(const std::string& command,
                                         const std::string& resuming) const {
  EXPECT_EQ(run(command + " --time-limit 0").exit_code, 75);
  for (int start = 0; start < 3; ++start)
    EXPECT_EQ(run(resuming + " --time-limit 0").exit_code, 75);
  return result_of(resuming);
}

}  // namespace residua::testing
