#include "data/open.h"

#include <thread>

#include "data/class_matching.h"
#include "data/formats/image_index.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

class Open : public ::testing::Test {
 protected:
  void touch(std::initializer_list<const char*> names) const {
    for (const char* name : names) scratch.write(name, "");
  }
  [[nodiscard]] Splits open(const fs::path& below = "") const {
    return open_splits(scratch.path() / below);
  }
  [[nodiscard]] std::string refusal(const fs::path& below = "") const {
    return error_from(ErrorKind::data, [&] { std::ignore = open(below); });
  }

  ScratchFolder scratch;
};

TEST_F(Open, FindsSplitsAndIgnoresClutter) {
  touch({"Train/b/1.png", "Train/b/deep/2.JPEG", "Train/a/1.jpg", "Train/a/.hidden.jpg",
         "Train/a/notes.txt", "Train/a/Thumbs.db", "Train/.cache/1.png", "Train/__MACOSX/1.png",
         "test/a/1.png", "valid/b/1.png", "train.tar", "train.csv"});
  Splits splits = open();
  EXPECT_THAT(splits.train.value().classes, ElementsAre("a", "b"));
  EXPECT_THAT(splits.train.value().labels, ElementsAre(0, 1, 1));
  adopt_classes(splits.validation.value(), splits.train.value().classes, {});
  EXPECT_THAT(splits.validation.value().labels, ElementsAre(1));
}

TEST_F(Open, AClassMayBeCalledTrain) {
  touch({"bus/1.png", "train/1.png", "archive.tgz", "notes.csv"});
  EXPECT_THAT(open().train.value().classes, ElementsAre("bus", "train"));
}

TEST_F(Open, UnlabelledTestImagesAreNoValidationSplit) {
  touch({"train/a/1.png", "test/1.png"});
  EXPECT_FALSE(open().validation);
}

TEST_F(Open, AnIndexIsKeptUntilItsSourcesChange) {
  const fs::path file = scratch.write("shard", "one");
  int builds = 0;
  const auto index = [&] {
    std::this_thread::sleep_for(30ms);
    return cached_index<ImageIndex>(file.string(), [&] {
      ImageIndex built{.labels = {++builds}};
      built.sources.watch(file);
      built.files.push_back("name");
      return built;
    });
  };
  EXPECT_THAT(index().labels, ElementsAre(1));
  EXPECT_EQ(index().files[0], "name");
  EXPECT_EQ(builds, 1);
  const auto time = fs::last_write_time(file);
  fs::last_write_time(scratch.write("shard", "two"), time);
  EXPECT_THAT(index().labels, ElementsAre(2));
}

TEST_F(Open, ANewImageDeepInAClassIsNoticed) {
  touch({"a/deep/1.png", "b/1.png"});
  std::this_thread::sleep_for(30ms);
  EXPECT_EQ(open().train.value().size(), 2);
  touch({"a/deep/2.png"});
  EXPECT_EQ(open().train.value().size(), 3);
}

TEST_F(Open, CifarInBothFormsAndAsItsArchive) {
  const std::string planes = std::string(1024, 10) + std::string(1024, 20) + std::string(1024, 30);
  scratch.write("a/cifar-10-batches-py/data_batch_1", cifar_pickle({3, 9}));
  scratch.write("a/cifar-10-batches-py/test_batch", cifar_pickle({0}));
  scratch.write("b/train.bin", "\x01\x03"s + planes + "\x02\x09" + planes);
  scratch.write("b/test.bin", "\0\0"s + planes);
  scratch.write("cifar-10-binary.tar.gz",
                gzip(tar_member("x/data_batch_1.bin", "\x03" + planes + "\x09" + planes) +
                     tar_member("x/test_batch.bin", '\0' + planes) +
                     tar_member("x/batches.meta.txt", "airplane\nautomobile\n\n")));
  for (const char* path : {"a", "b", "cifar-10-binary.tar.gz"}) {
    const Splits splits = open(path);
    EXPECT_THAT(splits.train.value().labels, ElementsAre(3, 9));
    EXPECT_EQ(splits.validation.value().classes.size(), *path == 'b' ? 100U : 10U);
    const Image image = splits.train.value().load(1);
    EXPECT_THAT(Bytes(image.at(31, 31), image.at(32, 0)), ElementsAre(10, 20, 30));
  }
  EXPECT_EQ(open("cifar-10-binary.tar.gz").train.value().classes[1], "automobile");
}

TEST_F(Open, APickleThatAsksForCodeIsRefused) {
  scratch.write("data_batch_1",
                "\x80\x02"
                "cbuiltins\nprint\n)R.");
  EXPECT_THAT(refusal(), HasSubstr("builtins.print, which Residua never runs"));
}

TEST_F(Open, TfdsGivesTheNewestVersionWithItsNames) {
  const std::string info = R"({"splits": [{"name": "train", "shardLengths": ["1", "1"]}]})";
  scratch.write("pets/1.9.0/dataset_info.json", "{}");
  scratch.write("pets/1.10.0/dataset_info.json", info);
  scratch.write("pets/1.10.0/label.labels.txt", "cat\ndog\nfox\n");
  scratch.write(
      "pets/1.10.0/features.json",
      R"({"featuresDict": {"features": {"image/class/label": {"classLabel": {"numClasses": "3"}},
                    "image/encoded": {"image": {}}}}})");
  scratch.write("pets/1.10.0/pets-train.tfrecord-00000-of-00002", record("a", 1));
  EXPECT_THAT(refusal(), HasSubstr("has 1 of the 2 shards"));
  scratch.write("pets/1.10.0/pets-train.tfrecord-00001-of-00002", record("b", 2));
  EXPECT_THAT(open().train.value().labels, ElementsAre(1, 2));
  scratch.write("pets/1.10.0/dataset_info.json", R"({"fileFormat": "array_record"})");
  EXPECT_THAT(refusal(), HasSubstr("array_record is not supported"));
}

TEST_F(Open, ShardsByFolderNameOrPattern) {
  for (const char* name : {"x/train/part-0.tfrecord", "x/val/part-0.tfrecord", "y/s-08.tfrec",
                           "y/s-09.tfrec", "y/s-10.tfrec"}) {
    scratch.write(name, record("image", 0));
  }
  EXPECT_EQ(open("x").validation.value().size(), 1);
  EXPECT_EQ(open("y").train.value().size(), 3);
  EXPECT_EQ(open("y/s-{09..10}.tfrec").train.value().size(), 2);
  EXPECT_EQ(open("y/s-0*").train.value().size(), 2);
  scratch.write("z.tar.zst", "\x28\xb5\x2f\xfd");
  EXPECT_THAT(refusal("z.tar.zst"), HasSubstr("compressed with zstd"));
}

}  // namespace
}  // namespace residua::testing
