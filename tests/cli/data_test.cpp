#include "base/binary.h"
#include "base/text.h"
#include "data/formats/tfrecord.h"
#include "data/image/decode.h"
#include "support/program.h"
#include "train/setup.h"

namespace residua::testing {
namespace {

using nlohmann::json;
using Data = ProgramTest;

TEST_F(Data, PackedRecordsScoreAsTheirFoldersDo) {
  write_data();
  const json trained = train_briefly("run");
  EXPECT_GT(trained["input_wait_share"], 0);
  EXPECT_LT(trained["input_wait_share"], 1);
  fs::remove_all(scratch.path() / "data/val/blue");
  EXPECT_EQ(result_of("data pack data --out records --shards 3")["splits"]["train"]["shards"], 3);
  const json check = result_of("data check records");
  EXPECT_EQ(check["classes"], json({"blue", "green", "red"}));
  EXPECT_EQ(check["first_label"], 1);
  EXPECT_EQ(check["splits"]["val"]["images_per_class"], json({0, 5, 5}));
  const std::string eval = "eval --weights run/model.safetensors --data ";
  EXPECT_EQ(result_of(eval + "records")["val_loss"], result_of(eval + "data")["val_loss"]);
  expect_error("data pack data --out records", 2, "already holds records");

  result_of("data pack records small --shrink 8");
  EXPECT_EQ(result_of("data check small")["splits"]["train"]["shortest_side"], 8);
}

TEST_F(Data, CheckListsEveryBadImageAndPackStopsPastTheLimit) {
  write_data();
  scratch.write("data/train/red/cut.png", encode_png(noise_image(9, 9, 3)).substr(0, 80));
  const ProgramRun done = run("data check data --json -");
  EXPECT_EQ(done.exit_code, 3);
  const json check = json::parse(done.out);
  EXPECT_EQ(check["splits"]["train"]["images"], 37);
  ASSERT_EQ(check["bad"].size(), 1U);
  EXPECT_EQ(check["bad"][0]["path"], "data/train/red/cut.png");
  expect_error("data pack data --out records --shards 9", 3, "--max-bad-images");
  EXPECT_TRUE(fs::is_empty(scratch.path() / "records"));
  EXPECT_EQ(result_of("data pack data records --max-bad-images 1")["splits"]["train"]["images"],
            36);
}

TEST_F(Data, TwelveBitsInEightAreWarnedOfAndTheRangeTravelsWithTheWeights) {
  for (int i = 0; i < 8; ++i) {
    const std::vector<std::uint16_t> values(64, static_cast<std::uint16_t>(500 * i + 100));
    scratch.write(fmt::format("scans/{}/{}.tif", i < 4 ? "dark" : "light", i),
                  encode_tiff({std::string(bytes_in(values)), 8, 8, 1, 16}));
  }
  EXPECT_THAT(result_of("data check scans --pixel-type uint8")["warnings"][0],
              HasSubstr("--intensity-range 0,4095"));
  for (const std::string flags : {"", " --pixel-type uint8 --intensity-range 0,4095"})
    EXPECT_EQ(result_of("data check scans" + flags)["warnings"].size(), 0U);
  scratch.write("options.yaml", "intensity-range: [0, 4095]\nmean: 0.5\nstd: [0.25]\n");
  // The CPU's kernels for fixed weights round differently from those that score during training.
  const std::string flags = " --device reference --data scans --val-split 0.25";
  const json trained =
      result_of("train --steps 2 --batch-size 2 --config options.yaml --out run" + flags);
  EXPECT_EQ(trained["val_images"], 2);
  const std::string eval = "eval --weights run/model.safetensors" + flags;
  EXPECT_EQ(result_of(eval)["val_loss"], trained["val_loss"]);
  EXPECT_NE(result_of(eval + " --intensity-range 0,65535")["val_loss"], trained["val_loss"]);
  expect_error("train --data scans --mean 123,116,103", 2, "White is 1");
}

TEST_F(Data, TrainsFromAListWithEveryAugmentation) {
  write_data();
  std::string list = "path;label;patient\n";
  for (const auto& entry : fs::recursive_directory_iterator(scratch.path() / "data/train")) {
    const fs::path& path = entry.path();
    if (entry.is_directory()) continue;
    list += fmt::format("{};{};{}\n", fs::relative(path, scratch.path()).string(),
                        path.parent_path().filename().string(), path.stem().string());
  }
  scratch.write("list.csv", list);
  const std::string flags =
      " --image-size 16 --batch-size 9 --augment imagenet --crop-area 0.5,1 --flip both "
      "--color-jitter 0.1"
      " --hue-jitter 0.02 --auto-augment rand --random-erase 0.2 --mixup 0.2 --cutmix 1";
  EXPECT_EQ(
      result_of("train --data list.csv --val-split 0.25 --steps 3 --out run" + flags)["val_images"],
      9);
  EXPECT_EQ(result_of("train --config run/config.yaml --out again")["val_images"], 9);
  EXPECT_EQ(scratch.read("again/model.safetensors"), scratch.read("run/model.safetensors"));
  EXPECT_EQ(result_of("data preview list.csv" + flags)["labels"].size(), 9U);
  EXPECT_EQ(decode_image(as_byte_view(scratch.read("preview.png"))).width, 3 * 100 + 4);
  EXPECT_EQ(result_of("data bench data/train/red --steps 3 --batch-size 4")["images"], 12);
}

TEST_F(Data, CheckAndHeadingsAccountForEveryImage) {
  write_data();
  fs::copy(scratch.path() / "data/train", scratch.path() / "data/test",
           fs::copy_options::recursive);
  scratch.write("data/cover.png", "");
  const json check = result_of("data check data");
  EXPECT_EQ(check["splits"]["test"]["images"], 36);
  EXPECT_EQ(
      check["left_out"],
      json::parse(
          R"([{"reason": "outside the class folders", "count": 1, "example": "data/cover.png"}])"));
  EXPECT_THAT(check["warnings"].dump(), HasSubstr("36 of 36 test images are in training"));
  EXPECT_THAT(run("data check data").out, ::testing::Not(HasSubstr("none")));

  const std::string heading = run("train --data data --image-size 8 --steps 1 --out run").out;
  for (const char* words : {"data/train (class folders), 36 images", "3: blue, green, red",
                            "36 images, such as data/test/blue/", "data/cover.png"})
    EXPECT_THAT(heading, HasSubstr(words));
  const std::string use = " --weights run/model.safetensors --data data";
  EXPECT_EQ(result_of("eval --split test" + use)["val_images"], 36);
  EXPECT_EQ(result_of("predict --val-split 0.25" + use)["predictions"].size(), 9U);
  fs::remove_all(scratch.path() / "data/val");
  EXPECT_THAT(run("eval" + use).out, HasSubstr("this is the test split"));
  fs::remove_all(scratch.path() / "data/test");
  expect_error("eval --split test" + use, 3, "has no test split");
}

TEST_F(Data, BandsTravelWithTheWeightsAndPredictWarnsOfRuinedPixels) {
  for (int i = 0; i < 4; ++i) {
    const Image bands = noise_image(8, 48, 1, i);
    scratch.write(fmt::format("six/{}/{}.tif", i % 2, i),
                  encode_tiff({std::string(as_text(bands.pixels)), 8, 8, 6}));
  }
  expect_error("train --data six --channels 3", 3, "--bands");
  expect_error("train --data six --bands 1:3", 2, "whole numbers from 1");
  result_of("train --data six --bands 6,2,1 --background white --steps 1 --out run");
  EXPECT_THAT(scratch.read("run/config.yaml"), HasSubstr("bands: 6,2,1"));
  const std::string predict = "predict six --logits --weights run/model.safetensors";
  EXPECT_EQ(result_of(predict)["predictions"],
            result_of(predict + " --bands 6,2,1")["predictions"]);
  EXPECT_NE(result_of(predict)["predictions"],
            result_of(predict + " --bands 1,2,3")["predictions"]);
  scratch.write(
      "radar.tif",
      encode_tiff({std::string(bytes_in(std::vector<float>{-30, -20, -10, -5})), 2, 2, 1, 32, 3}));
  const std::string radar = "predict radar.tif --bands 1 --weights run/model.safetensors";
  EXPECT_THAT(run(radar).err, HasSubstr("Add --intensity-range -30,-5"));
  EXPECT_EQ(run(radar + " --intensity-range -30,-5").err, "");
}

TEST_F(Data, SparseIdsAreNamesUnlessTheyAreSaidToBePositions) {
  write_data();
  scratch.write("list.csv",
                "data/train/red/0.png,11\ndata/val/red/0.png,11\ndata/train/blue/0.png,200\n");
  const std::string train = "train --data list.csv --image-size 8 ";
  EXPECT_EQ(result_of(train + "--steps 1 --no-save")["classes"], 2);
  EXPECT_EQ(result_of(train + "--steps 1 --first-label 1 --no-save")["classes"], 200);
}

TEST_F(Data, ARunKeepsAnEmptyFolderThatWasAClassWhenItBegan) {
  write_data();
  fs::create_directory(scratch.path() / "data/train/empty");
  const std::vector<std::string> earlier{"blue", "empty", "green", "red"};
  const RunSetup setup = set_up_run(
      request_for(Command::train, "image-size 8 data " + (scratch.path() / "data").string()),
      [](const Event& /*event*/) {}, {.earlier_classes = earlier});
  EXPECT_EQ(setup.card.classes, earlier);
  EXPECT_EQ(setup.data.train.value().labels.back(), 3);
  EXPECT_EQ(setup.data.validation.value().labels.back(), 3);
}

TEST_F(Data, RefusesWhatCannotWork) {
  write_data();
  expect_error("data chek data", 2, "Did you mean data check?");
  expect_error("data check", 2, "the data set is missing");
  expect_error("data index data", 3, "found no TFRecord files");
  expect_error("train --data data --pad 2 --augment none", 2, "--augment crop-flip");
  expect_error("train --data data --decode gpu --device cpu", 2, "needs an NVIDIA GPU");
  expect_error("train --data data --ram-cache 900T", 2, "is available");
}

TEST_F(Data, FilesFromOtherTools) {
  const auto outside = outside_data();
  if (!outside) GTEST_SKIP() << "the folder of outside test files is absent";
  const fs::path records = *outside / "records";
  const json benchmarks = result_of("data check " + (records / "tf-cnn-benchmarks").string());
  EXPECT_EQ(benchmarks["splits"]["train"]["images"], 512);
  EXPECT_EQ(benchmarks["splits"]["val"]["images"], 128);
  EXPECT_EQ(benchmarks["classes"].size(), 10U);
  EXPECT_EQ(benchmarks["first_label"], 0);
  EXPECT_EQ(result_of("data check " +
                      (records / "webdataset-sample.tgz").string())["splits"]["train"]["images"],
            90);
  expect_error("data check " + (records / "tfds-metadata").string(), 3, "0 of the 1 shards");

  // Records of the lengths that DALI's own index lists must give that index again.
  const std::string index = scratch.read(records / "dali-sample.idx");
  for (const std::string& line : lines_with_text(index)) {
    append_to_file(
        scratch.path() / "a.tfrecord",
        tfrecord::framed(std::string(std::stoul(line.substr(line.find(' '))) - 16, 'x')));
  }
  result_of("data index a.tfrecord a.idx");
  EXPECT_EQ(scratch.read("a.idx"), index);
}

}  // namespace
}  // namespace residua::testing
