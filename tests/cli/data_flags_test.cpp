// The data and image flags whose effect no other test of the command line shows.
#include "support/program.h"

namespace residua::testing {
namespace {

class DataFlags : public ProgramTest {
 protected:
  DataFlags() { write_data(); }

  [[nodiscard]] std::string preview_with(const std::string& flags) const {
    result_of("data preview data --image-size 16 --batch-size 4 --out seen.png " + flags);
    return scratch.read("seen.png");
  }
};

TEST_F(DataFlags, ChangeWhatTrainingSees) {
  const std::string flags = "--augment imagenet --auto-augment rand ";
  const std::string usual = preview_with(flags);
  EXPECT_TRUE(usual == preview_with(flags + "--rand-ops 2 --rand-magnitude 9"));
  for (const char* change :
       {"--crop-aspect 2,3", "--rand-ops 5", "--rand-magnitude 30", "--interpolation bicubic"})
    EXPECT_FALSE(usual == preview_with(flags + change)) << change;
}

TEST_F(DataFlags, NameAListsColumnsAndFolder) {
  std::string list = "thumbnail,original,kind,donor\n";
  for (int i = 0; i < 12; i += 2) {
    for (const char* colour : {"red", "blue"})
      list += fmt::format("no.png,{0}/{1}.png,{0},p{2}\n", colour, i, i / 6);
  }
  scratch.write("lists/all.csv", list);
  const std::string check =
      "data check lists/all.csv --path-column original --label-column kind --image-folder "
      "data/train --val-split 0.4";
  EXPECT_EQ(result_of(check)["splits"]["val"]["images"], 5);
  // One of the two donors goes whole.
  EXPECT_EQ(result_of(check + " --group-column donor")["splits"]["val"]["images"], 6);
}

TEST_F(DataFlags, RepeatTheValidationImages) {
  const std::string train = "train --data data --image-size 8 --steps 1 --no-save --val-images 50";
  EXPECT_LT(result_of(train)["val_images"], 50);
  EXPECT_EQ(result_of(train + " --val-repeat")["val_images"], 50);
}

TEST_F(DataFlags, NameTheFolderOfDalisIndexes) {
  result_of("data pack data --out records");
  result_of("data index records --out elsewhere");
  // Past a damaged length, only an index can say where the next record begins.
  std::string shard = scratch.read("records/train-00000-of-00001");
  shard[0] ^= 1;
  scratch.write("records/train-00000-of-00001", shard);
  const auto checked =
      nlohmann::json::parse(run("data check records --index-folder elsewhere --json -").out);
  EXPECT_EQ(checked["splits"]["train"]["images"], 36);
  EXPECT_EQ(checked["splits"]["train"]["bad_images"], 1);
}

TEST_F(DataFlags, SetTheQualityOfPackedImages) {
  const auto bytes_at = [&](int quality) {
    return result_of(fmt::format("data pack data --shrink 12 --quality {0} --out q{0}",
                                 quality))["splits"]["train"]["bytes"];
  };
  EXPECT_LT(bytes_at(10), bytes_at(100));
}

}  // namespace
}  // namespace residua::testing
