#include "base/binary.h"
#include "data/formats/tfrecord.h"
#include "support/trees.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;

class Containers : public TreeTest {
 protected:
  [[nodiscard]] std::string stored(Index image) const {
    return std::string(as_text(std::get<Bytes>(splits.train.value().read(image))));
  }
};

std::string example_of(const std::string& image, const std::string& label_key, char label,
                       const std::string& class_text = "") {
  const auto field = [](char number, const std::string& bytes) {
    return fmt::format("{}{}{}", static_cast<char>(number << 3 | 2),
                       static_cast<char>(bytes.size()), bytes);
  };
  const std::string text =
      class_text.empty() ? ""
                         : field(1, field(1, "class") + field(2, field(1, field(1, class_text))));
  return tfrecord::framed(
      field(1, text + field(1, field(1, "image") + field(2, field(1, field(1, image)))) +
                   field(1, field(1, label_key) + field(2, field(3, field(1, {label}))))));
}

TEST_F(Containers, ClassFoldersAreReadInsideArchives) {
  const std::vector<std::pair<std::string, std::string>> members{
      {"set/b/1.jpg", "one"},
      {"set/a/2.jpg", std::string(500, '2')},
      {"__MACOSX/set/a/._2.jpg", ""}};
  std::string tar;
  for (const auto& [name, contents] : members) tar += tar_member(name, contents);
  for (const auto& [name, bytes] : {std::pair{"s.zip", zip_of(members)},
                                    {"only/d.zip", zip_of(members, true)},
                                    {"t.tar", tar},
                                    {"g.tar.gz", gzip(tar)}}) {
    scratch.write(name, bytes);
    EXPECT_EQ(reading(name), "train a=1 b=1; left out 1") << name;
    EXPECT_EQ(stored(0), members[1].second);
  }
  EXPECT_EQ(reading("only"), "train a=1 b=1; left out 1");
  EXPECT_EQ(reading("s.zip/set"), "train a=1 b=1");
  EXPECT_THAT(refusal(), HasSubstr("it is unclear whether"));
}

TEST_F(Containers, ATableMayLieBesideItsArchiveOrInIt) {
  const std::string table = "id,label\n1,a\n2,b\n";
  scratch.write("beside/train.zip", zip_of({{"train/1.jpg", "one"}, {"train/2.jpg", "two"}}));
  scratch.write("beside/labels.csv", table);
  scratch.write("whole.zip",
                zip_of({{"img/1.jpg", "one"}, {"img/2.jpg", "two"}, {"labels.csv", table}}, true));
  for (const char* path : {"beside", "whole.zip", "whole.zip/labels.csv"}) {
    EXPECT_EQ(reading(path), "train a=1 b=1") << path;
    EXPECT_EQ(stored(1), "two");
  }
  std::ignore =
      reading("beside/labels.csv", {{.image_folder = scratch.path() / "beside/train.zip"}});
  EXPECT_EQ(stored(1), "two");
}

TEST_F(Containers, AZipMemberThatIsDamagedOrExpandsTooFarIsRefused) {
  std::string zip = zip_of({{"a/1.jpg", "intact"}, {"b/1.jpg", "spoilt"}});
  zip[zip.find("spoilt")] = 'S';
  scratch.write("a.zip", zip);
  std::ignore = reading("a.zip");
  EXPECT_EQ(stored(0), "intact");
  EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = stored(1); }),
              HasSubstr("a.zip/b/1.jpg"));
  // The central directory claims 512 MiB for a few bytes.
  zip = zip_of({{"a/1.jpg", "small"}}, /*deflates=*/true);
  zip.replace(zip.find("PK\x01\x02") + 24, 4, bytes_of(std::uint32_t{1} << 29U));
  scratch.write("b.zip", zip);
  std::ignore = reading("b.zip");
  EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = stored(0); }), HasSubstr("limit"));
}

TEST_F(Containers, ArraysArePairedByTheirNames) {
  const std::string images = npy_of("|u1", "(2, 1, 2)", "abcd");
  const std::string labels = npy_of("|u1", "(2, 1)", "\1\0"s);
  scratch.write("m.npz", zip_of({{"train_images.npy", images},
                                 {"train_labels.npy", labels},
                                 {"val_images.npy", images},
                                 {"val_labels.npy", labels}},
                                true));
  EXPECT_EQ(reading("m.npz"), "train 0=1 1=1; val 0=1 1=1");
  EXPECT_THAT(splits.train.value().load(1).pixels, ElementsAre('c', 'd'));
  EXPECT_THAT(splits.train.value().labels, ElementsAre(1, 0));
  for (const char* name : {"k/x_train.npy", "k/x_test.npy"}) scratch.write(name, images);
  scratch.write("k/y_train.npy", npy_of("|u1", "(2, 3)", "\0\0\1\1\0\0"s));
  EXPECT_EQ(reading("k"), "train 0=1 2=1; left out 2");
  EXPECT_EQ(reading("k/x_train.npy"), "train 0=1 2=1");
  scratch.write("two/a_images.npy", images);
  scratch.write("two/b_labels.npy", labels);
  EXPECT_THAT(refusal("two/a_images.npy"), HasSubstr("has no labels"));
  scratch.write("odd.npz",
                zip_of({{"scans.npy", images}, {"grade.npy", npy_of("|S2", "(2,)", "hilo")}}));
  EXPECT_THAT(refusal("odd.npz"), HasSubstr("It has scans, grade. Name it with --path-column"));
  EXPECT_EQ(reading("odd.npz", {{.columns = {"scans", "grade"}}}), "train hi=1 lo=1");
  scratch.write("objects.npz", zip_of({{"x.npy", npy_of("|O", "(2, 1, 1)", "pickled objects.")},
                                       {"y.npy", labels}}));
  EXPECT_THAT(refusal("objects.npz"), HasSubstr("objects.npz[x]"));
}

TEST_F(Containers, ARecordsLabelMayHaveAnyKeyButItsImageMustBeAFile) {
  const std::string jpeg = "\xff\xd8\xff and so on, and so on";
  scratch.write("a.tfrec", example_of(jpeg, "grade", 0) + example_of(jpeg, "grade", 1));
  EXPECT_THAT(refusal("a.tfrec"), HasSubstr("The records have image, grade"));
  EXPECT_EQ(reading("a.tfrec", {{.columns = {.label = "grade"}}}), "train 0=1 1=1");
  const std::string both =
      example_of(jpeg, "label", 0, "cat") + example_of(jpeg, "label", 1, "dog");
  EXPECT_EQ(reading(scratch.write("c.tfrec", both)), "train 0=1 1=1");
  const std::string raw = example_of(std::string(48, 'p'), "label", 0);
  scratch.write("b.tfrec", raw + raw);
  EXPECT_THAT(refusal("b.tfrec"), HasSubstr("seem to hold raw pixels"));
}

TEST_F(Containers, WebDatasetsMayHaveDottedKeysAnyOrderAndGaps) {
  const std::string shard = tar_member("cat.2.cls", "1") + tar_member("cat.1.seg.png", "mask") +
                            tar_member("cat.1.jpg", "one") + tar_member("cat.2.jpg", "two") +
                            tar_member("cat.1.cls", "0");
  for (const char* name : {"s-000.tar", "s-002.tar"}) scratch.write(name, shard);
  EXPECT_EQ(reading(), "train 0=2 1=2; left out 2");
  EXPECT_EQ(stored(0), "two");
  EXPECT_EQ(splits.train.value().labels.front(), 1);
  EXPECT_THAT(warnings, HasSubstr("only 2 of its 3 shards"));
  EXPECT_THAT(refusal("s-{000..002}.tar"), HasSubstr("s-001.tar"));
}

TEST_F(Containers, OneSplitMayBeShardsAndAnotherFolders) {
  scratch.write("train/part-0.tfrecord", record("a", 0, "cat") + record("b", 1, "dog"));
  touch("val/{cat,dog}/1.jpg");
  EXPECT_EQ(reading(), "train cat=1 dog=1; val cat=1 dog=1");
  fs::rename(scratch.path() / "val", scratch.path() / "images");
  fs::rename(scratch.path() / "train", scratch.path() / "val");
  EXPECT_EQ(reading(), "train cat=1 dog=1; val cat=1 dog=1");
}

TEST_F(Containers, WebDatasetsMayHaveTwoRangesAndLabelsInJsonOrCls2WhichAreNotShifted) {
  for (const char* name : {"a-0-0.tar", "a-0-1.tar", "a-1-0.tar", "a-1-1.tar"}) {
    scratch.write(name, tar_member("1.jpg", "one") + tar_member("1.json", R"({"label": 1})") +
                            tar_member("2.jpg", "two") + tar_member("2.json", R"({"label": 2})"));
  }
  EXPECT_EQ(reading("a-{0..1}-{0..1}.tar"), "train 1=4 2=4");
  // Against a network's outputs, such labels are positions as they stand.
  EXPECT_EQ(splits.train.value().numbering.value().basis, Numbering::Basis::guess_from_zero);
  scratch.write("b.tar", tar_member("1.jpg", "one") + tar_member("1.cls2", "0") +
                             tar_member("2.jpg", "two") + tar_member("2.cls2", "1"));
  EXPECT_EQ(reading("b.tar"), "train 0=1 1=1");
}

}  // namespace
}  // namespace residua::testing
