#include "base/text.h"
#include "data/image/encode.h"
#include "support/trees.h"

namespace residua::testing {
namespace {

using ClassFolders = TreeTest;

const OpenOptions& every_folder() {
  static const OpenOptions options{{.labels_from = LabelSource::folders}};
  return options;
}

TEST_F(ClassFolders, AreFoundInEachUsualArrangement) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"photos/photos/{a,b}/{1,2}.jpg", "train a=2 b=2"},
      {"seg_train/seg_train/{a,b}/1.jpg seg_test/seg_test/{a,b}/2.jpg seg_pred/3.jpg",
       "train a=1 b=1; val a=1 b=1; left out 1"},
      {"{TrainSet,ValidationSet,TestSet}/{a,b}/1.jpg", "train a=1 b=1; val a=1 b=1; test a=1 b=1"},
      {"{a,b}/train/{1,2}.jpg {a,b}/test/3.jpg", "train a=2 b=2; val a=1 b=1"},
      {"train/{a,b}/images/1.jpg val/a/images/1.jpg test/unknown/1.jpg",
       "train a=1 b=1; val a=1; left out 1"},
      {"set/{a,b}/{1,2}.jpg docs/plot.png logo.png __MACOSX/set/a/._1.jpg",
       "train a=2 b=2; left out 3"},
      {"{a,b}/{images,masks}/{1,2}.png", "train a=2 b=2; left out 4"},
      {"{a,b}/{1,2}{,_mask}.png", "train a=2 b=2; left out 4"},
      {"{a,b}/1.{jpg,ppm,gif,dcm}", "train a=3 b=3; left out 2"},
      {"{control,test}/1.jpg", "train control=1 test=1"},
      {"{bus,car,test_tube,train}/1.jpg {cup,ALL}/1.jpg",
       "train ALL=1 bus=1 car=1 cup=1 test_tube=1 train=1"},
      {"{a,b}/day{1,2,3}/1.jpg", "train a=3 b=3"},
      {"{beaker,bullet_train,test_tube}/1.jpg", "train beaker=1 bullet_train=1 test_tube=1"},
      {"{docs,memes}/1.jpg", "train docs=1 memes=1"},
      {"train/{valid,invalid}/1.jpg", "train invalid=1 valid=1"},
      {"cells/{a,b}/1.jpg cells/cells/{a,b}/1.jpg", "train a=1 b=1; left out 2"},
      {"big/big/{train,valid}/{a,b}/1.jpg test/test/1.jpg",
       "train a=1 b=1; val a=1 b=1; left out 1"},
      {"tRain/{a,b}/1.jpg", "train a=1 b=1"},
      {"train/{docs,memes}/{1,2}.jpg val/docs/1.jpg val/memes/{1,2}.jpg",
       "train docs=2 memes=2; val docs=1 memes=2"},
      {"val/a/1.jpg", "val a=1"}};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (const std::string_view paths : split(cases[i].first, ' '))
      touch(fmt::format("{}/{}", i, paths));
    EXPECT_EQ(reading(std::to_string(i)), cases[i].second) << cases[i].first;
  }
}

TEST_F(ClassFolders, ThatMayBeSomethingElseAreRefusedWithTheFlagsForEachReading) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"{color,grey}/{a,b,c}/1.jpg", "/color to read"},
      {"{small,large}/v1/{train,test}/{a,b}/1.jpg", "/large/v1 to read"},
      {"code/x/y/{1,2}.jpg figure/1.jpg", "lie deeper"},
      {"plants/{a,b}/{1,2}.jpg extra/1.jpg", "/plants to read"},
      {"{a,b,test}/1.jpg", "\"test\" does not sound like a class"},
      {"images_part_{1,2}/1.jpg", "does not sound like a class"},
      {"fold{0,1,2}/{a,b}/1.jpg", "does not sound like a class"},
      {"{1,2,3}.jpg {a,b}/1.jpg", "3 of its images lie outside the class folders"},
      {"{bus,car,train}/{day,night}/1.jpg", "lie outside the splits"},
      {"train_{1,2}/{a,b}/1.jpg test/a/1.jpg", "several training splits"},
      {"train/a.1.jpg test1/1.jpg", "no class folders and no list"},
      {"{a,b}/1.dcm", "DICOM"},
      {"data/train-00000-of-00001.parquet", "Parquet"}};
  for (std::size_t i = 0; i < cases.size(); ++i) {
    for (const std::string_view paths : split(cases[i].first, ' '))
      touch(fmt::format("{}/{}", i, paths));
    const std::string message = refusal(std::to_string(i));
    EXPECT_THAT(message, HasSubstr(cases[i].second)) << cases[i].first;
  }
  EXPECT_EQ(reading("0", every_folder()), "train color=3 grey=3");
  EXPECT_EQ(reading("0", {{.labels_from = LabelSource::innermost}}), "train a=2 b=2 c=2");
  EXPECT_EQ(reading("8", every_folder()), "train bus=2 car=2 train=2");
  EXPECT_EQ(reading("4", every_folder()), "train a=1 b=1 test=1");
  EXPECT_EQ(reading("0", {{.earlier_classes = {"color", "grey"}}}), "train color=3 grey=3");
}

TEST_F(ClassFolders, ThatMayOnlyGroupTheClassesAreWarnedOf) {
  touch("a/{abbey,airport}/1.jpg b/bar/1.jpg");
  EXPECT_EQ(reading(), "train a=2 b=1");
  EXPECT_THAT(warnings, HasSubstr("--labels-from innermost"));
}

TEST_F(ClassFolders, AreAllTakenIfAResumedRunHadThem) {
  touch("{a,b}/{1,2}.jpg docs/1.jpg");
  EXPECT_EQ(reading(), "train a=2 b=2; left out 1");
  EXPECT_EQ(reading("", {{.earlier_classes = {"a", "b", "docs"}}}), "train a=2 b=2 docs=1");
}

TEST_F(ClassFolders, WithoutImagesAreNoClasses) {
  touch("{a,b}/1.jpg logs/run.txt");
  EXPECT_EQ(reading(), "train a=1 b=1");
  EXPECT_THAT(splits.train.value().classes, ElementsAre("a", "b"));
  EXPECT_THAT(warnings, HasSubstr("logs holds no images"));
}

TEST_F(ClassFolders, KeepTheOrderThatEarlierRunsHad) {
  touch("b/{Z,a,10,9}.jpg b/A/1.jpg b/A.b/1.jpg B/1.jpg");
  std::ignore = reading();
  std::vector<std::string> names;
  names.reserve(splits.train.value().size());
  for (Index i = 0; i < splits.train.value().size(); ++i)
    names.emplace_back(as_text(std::get<Bytes>(splits.train.value().read(i))));
  EXPECT_THAT(names, ElementsAre("B/1.jpg", "b/10.jpg", "b/9.jpg", "b/Z.jpg", "b/a.jpg",
                                 "b/A/1.jpg", "b/A.b/1.jpg"));
}

TEST_F(ClassFolders, LoseAPngBesideEachImageOnlyIfItLooksLikeAMask) {
  for (const char* name : {"a", "b"}) {
    for (const char* set : {"masked", "mixed"})
      scratch.write(fmt::format("{}/{}/1.jpg", set, name), encode_jpeg(noise_image(16, 16, 3), 90));
    scratch.write(fmt::format("masked/{}/1.png", name), encode_png(blank_image(16, 16, 1)));
    scratch.write(fmt::format("mixed/{}/1.png", name), encode_png(noise_image(16, 16, 1)));
  }
  EXPECT_EQ(reading("masked"), "train a=1 b=1; left out 2");
  EXPECT_EQ(reading("masked", every_folder()), "train a=2 b=2");
  EXPECT_EQ(reading("mixed"), "train a=2 b=2");
}

TEST_F(ClassFolders, GiveWayToLabelsInNames) {
  touch("train/{cat.1,cat.2,great_dane_7,s1_04,17}.jpg test1/1.jpg");
  EXPECT_EQ(reading("", {{.labels_from = LabelSource::names}}),
            "train cat=2 great_dane=1 s1=1; left out 2");
  touch("inside/{x,y}/train/a1.jpg inside/{x,y}/test/b1.jpg");
  EXPECT_EQ(reading("inside", {{.labels_from = LabelSource::names}}), "train a=2; val b=2");
}

TEST_F(ClassFolders, ThatCannotBeListedStopTheRun) {
  touch("{a,b}/1.jpg");
  fs::create_directory_symlink("..", scratch.path() / "a/again");
  EXPECT_THAT(refusal(), HasSubstr("leads in a circle"));
}

}  // namespace
}  // namespace residua::testing
