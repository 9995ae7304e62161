// Tables among the files of a folder. list_test.cpp has the ways in which one table may be written.
#include "support/trees.h"

namespace residua::testing {
namespace {

class Tables : public TreeTest {
 protected:
  [[nodiscard]] std::string first_trained() const {
    return std::string(as_text(std::get<Bytes>(splits.train.value().read(0))));
  }
};

TEST_F(Tables, ImageNetAsKaggleGivesIt) {
  touch(
      "ILSVRC/Data/CLS-LOC/{train/n1/n1_1,train/n1/n1_2,train/n2/n2_1,val/v_1,val/v_2,val/v_3,test/"
      "t_1}.JPEG ILSVRC/Annotations/a.xml");
  scratch.write("LOC_train_solution.csv", "ImageId,PredictionString\nn1_2,n1 1 1 9 9\n");
  scratch.write(
      "LOC_val_solution.csv",
      "ImageId,PredictionString\nv_1,n2 1 1 9 9 \nv_2,n1 1 1 9 9 n1 2 2 8 8\nv_3,n2 1 1 9 9\n");
  scratch.write("LOC_sample_submission.csv", "ImageId,PredictionString\nt_1,n1 1 1 9 9\n");
  scratch.write("ILSVRC/ImageSets/CLS-LOC/train_cls.txt", "n1/n1_1 1\nn1/n1_2 2\nn2/n2_1 3\n");
  scratch.write("ILSVRC/ImageSets/CLS-LOC/val.txt", "v_1 1\nv_2 2\nv_3 3\n");
  EXPECT_EQ(reading(), "train n1=2 n2=1; val n1=1 n2=2; left out 1");
  EXPECT_EQ(reading("ILSVRC"), "train n1=2 n2=1; left out 4");
  EXPECT_THAT(warnings, HasSubstr("does not serve for validation"));
}

TEST_F(Tables, AColumnOfTheFoldersNamesIsTheLabel) {
  touch("train/{n1,n2}/images/1.JPEG val/images/val_{0,1}.JPEG");
  scratch.write("val/val_annotations.txt",
                "val_0.JPEG\tn2\t0\t1\t12\t13\nval_1.JPEG\tn2\t0\t1\t12\t13\n");
  EXPECT_EQ(reading(), "train n1=1 n2=1; val n2=2");
}

TEST_F(Tables, ACompetitionsTestImagesAreLeftOutAndCanBePredicted) {
  touch("train_images/{1,2,3}.jpg test_images/{1,2,3}.jpg");
  scratch.write("train.csv", "image_id,label\n1,0\n2,1\n3,1\n");
  for (const char* test : {"image_id\n1\n2\n3\n", "image_id,label\n1,0\n2,0\n3,0\n",
                           "image_id,age,sex\n1,5,f\n2,6,m\n3,7,f\n"}) {
    scratch.write("test.csv", test);
    EXPECT_EQ(reading(), "train 0=1 1=2; left out 3") << test;
    EXPECT_EQ(first_trained(), "train_images/1.jpg");
    const Splits predicted = open_for_scoring(
        scratch.path(), {.layout = {.needs_labels = false}, .split = SplitKind::test});
    EXPECT_THAT(predicted.validation.value().name(2), ::testing::EndsWith("test_images/3.jpg"));
  }
}

TEST_F(Tables, ANamesakeInAnotherSplitDoesNotStandInForAMissingImage) {
  touch("train_images/{1,2}.jpg test_images/{1,2,3}.jpg");
  scratch.write("train.csv", "id,label\n1,a\n2,b\n3,b\n");
  std::ignore = reading();
  EXPECT_THAT(error_from(ErrorKind::data, [&] { splits.train.value().read(2); }),
              HasSubstr("No such file"));
}

TEST_F(Tables, TheirRowsNeverLabelTheImagesOfAnotherSplit) {
  touch("packed/test/{0,1}.jpg both/{train,test}/{0,1}.jpg");
  scratch.write("packed/train.csv", "file,label\ntrain/0.jpg,a\ntrain/1.jpg,b\n");
  EXPECT_THAT(refusal("packed"), HasSubstr("names images that are not there"));
  scratch.write("both/labels.csv",
                "file,label,split\n0.jpg,a,train\n1.jpg,b,train\n0.jpg,b,test\n");
  EXPECT_EQ(reading("both"), "train a=1 b=1; val b=1; left out 1");
  EXPECT_THAT(splits.validation.value().name(0), ::testing::EndsWith("test/0.jpg"));
}

TEST_F(Tables, IdsLeadToPhotosAndNotToTheirMasks) {
  touch("images/{cat_1,dog_1}.jpg annotations/trimaps/{cat_1,dog_1}.png");
  scratch.write("annotations/trainval.txt", "cat_1 1\ndog_1 2\n");
  for (const char* path : {"", "annotations/trainval.txt"}) {
    std::ignore = reading(path);
    EXPECT_EQ(first_trained(), "images/cat_1.jpg");
  }
}

TEST_F(Tables, BlanksSeparateCellsOnlyWhereThePathAndTheLabelEnd) {
  touch("images/{1,2}.png");
  scratch.write("a.txt", "1 Cessna 172\n2 707-320\n");
  EXPECT_EQ(reading("a.txt"), "train 707-320=1 Cessna 172=1");
  scratch.write("b.txt", "p7 1.png negative rsna\np8 2.png positive rsna\n");
  EXPECT_EQ(reading("b.txt", {{.columns = {.label = "3"}}}), "train negative=1 positive=1");
}

TEST_F(Tables, ASplitColumnThatIsNotUnderstoodIsNeverTrainedOn) {
  touch("{1,2,3}.jpg");
  for (const char* text : {"file,label,set\n1.jpg,a,train\n2.jpg,b,train\n3.jpg,a,holdout\n",
                           "file,label,partition\n1.jpg,a,0\n2.jpg,b,0\n3.jpg,a,1\n"}) {
    scratch.write("labels.csv", text);
    EXPECT_THAT(refusal(), HasSubstr("is not a split"));
    EXPECT_EQ(reading("", {{.columns = {.split = "3"}}}), "train a=1 b=1; val a=1");
  }
  scratch.write("labels.csv", "file,label,valid\n1.jpg,a,1\n2.jpg,b,1\n3.jpg,a,0\n");
  EXPECT_THAT(refusal(), HasSubstr("would keep most rows out of training"));
}

TEST_F(Tables, NotesOnAFewImagesLeaveClassFoldersAlone) {
  touch("{a,b}/{1,2,3,4,5}.jpg");
  scratch.write("val_errors.csv", "path,predicted\na/1.jpg,b\nb/1.jpg,a\n");
  scratch.write("test_failures.txt", "a/2.jpg\nb/2.jpg\n");
  scratch.write("mislabelled.csv", "path,label\na/3.jpg,b\nb/3.jpg,a\n");
  scratch.write("boxes.csv", "file,class,x\na/1.jpg,plant,5\nb/1.jpg,plant,6\n");
  EXPECT_EQ(reading(), "train a=5 b=5");
}

TEST_F(Tables, CellsFindTheirFilesHoweverTheyAreShortened) {
  touch("scans/images_1/007.jpg scans/images_2/IMG.8.png");
  for (const auto& [first, second] : {std::pair{"007", "IMG.8"},
                                      {"7", "img.8"},
                                      {"/scans/images_1/007.jpg", "/scans/images_2/IMG.8.png"},
                                      {R"(C:\me\images_1\007.jpg)", R"(C:\me\images_2\IMG.8.png)"},
                                      {"/old/all/007.jpg", "/old/all/IMG.8.png"}}) {
    scratch.write("labels.csv", fmt::format("specimen,kind\n{},a\n{},b\n", first, second));
    for (const char* path : {"", "labels.csv"}) {
      EXPECT_EQ(reading(path), "train a=1 b=1") << first;
      EXPECT_EQ(first_trained(), "scans/images_1/007.jpg") << first;
    }
  }
  touch("scans/images_2/007.jpg");
  EXPECT_THAT(refusal("labels.csv"), HasSubstr("--image-folder"));
}

TEST_F(Tables, AFirstRowWhoseImageIsMissingIsNoHeader) {
  touch("images/{a2,a3}.jpg");
  scratch.write("labels.csv", "a1,x\na2,x\na3,y\n");
  EXPECT_EQ(reading("labels.csv"), "train x=2 y=1");
  scratch.write("labels.csv", "0,1\na2.jpg,x\na3.jpg,y\n");
  EXPECT_EQ(reading("labels.csv"), "train x=1 y=1");
}

TEST_F(Tables, EachSplitMayHaveItsOwnBesideItsImages) {
  touch("{train,test}/{1,2}.jpg");
  scratch.write("train/metadata.csv", "file_name,label\n1.jpg,a\n2.jpg,b\n");
  scratch.write("test/metadata.jsonl", R"({"file_name": "2.jpg", "label": "a"})");
  EXPECT_EQ(reading(), "train a=1 b=1; val a=1; left out 1");
  EXPECT_TRUE(splits.validation_is_test);
}

TEST_F(Tables, ListsOfPathsSplitClassFoldersOrAnotherTable) {
  touch("food/images/{a,b}/{1,2,3}.jpg xrays/images/{1,2,3}.png");
  scratch.write("food/meta/train.txt", "a/1\na/2\nb/1\nb/2\n");
  scratch.write("food/meta/test.txt", "a/3\nb/3\n");
  scratch.write("food/meta/classes.txt", "a\nb\n");
  EXPECT_EQ(reading("food"), "train a=2 b=2; val a=1 b=1");
  EXPECT_EQ(reading("food/meta/train.txt", {{.image_folder = scratch.path() / "food/images"}}),
            "train a=2 b=2");
  scratch.write("xrays/entries.csv",
                "Image Index,Finding Labels,Age\n1.png,a,50\n2.png,b,60\n3.png,b,70\n");
  scratch.write("xrays/test_list.txt", "3.png\n");
  EXPECT_EQ(reading("xrays"), "train a=1 b=1; val b=1");
}

TEST_F(Tables, ThatAreJoinedByNumbersAreRefused) {
  touch("images/{a,b}/{1,2}.jpg");
  scratch.write("images.txt", "1 a/1.jpg\n2 a/2.jpg\n3 b/1.jpg\n4 b/2.jpg\n");
  scratch.write("train_test_split.txt", "1 1\n2 0\n3 1\n4 0\n");
  for (const char* path : {"", "images.txt"})
    EXPECT_THAT(refusal(path), HasSubstr("/images/ if its folders are the classes"));
}

TEST_F(Tables, BeatFoldersOnlyWhereTheySaySomethingElse) {
  touch("{north,south}/{1,2}.jpg");
  const auto write = [&](const char* header, const char* labels) {
    scratch.write(
        "notes.csv",
        fmt::format("{}\nsouth/2.jpg,{}\nsouth/1.jpg,{}\nnorth/2.jpg,{}\nnorth/1.jpg,{}\n", header,
                    labels[0], labels[1], labels[2], labels[3]));
  };
  write("file,label", "1100");
  EXPECT_EQ(reading(), "train north=2 south=2");
  EXPECT_EQ(first_trained(), "north/1.jpg");
  write("file,label", "abab");
  EXPECT_EQ(reading(), "train a=2 b=2");
  EXPECT_THAT(warnings, HasSubstr("differ from the class folders"));
  EXPECT_EQ(reading("", {{.labels_from = LabelSource::folders}}), "train north=2 south=2");
  write("file,author", "abab");
  EXPECT_THAT(refusal(), HasSubstr("notes.csv to follow the table, or add --labels-from folders"));
  write("file,checksum", "abcd");
  EXPECT_EQ(reading(), "train north=2 south=2");
}

TEST_F(Tables, TwoThatDisagreeAreRefusedAndLogsAreNone) {
  touch("images/{1,2,3}.jpg");
  scratch.write("labels.csv", "id,class\n1,a\n2,b\n3,b\n");
  scratch.write("history.csv", "epoch,loss\n1,0.9\n2,0.5\n3,0.4\n");
  scratch.write("guesses.csv",
                "path,label,index,probability\nimages/1.jpg,b,1,0.9\nimages/2.jpg,b,1,0.9\n");
  EXPECT_EQ(reading(), "train a=1 b=2");
  scratch.write("second labels.csv", "id,grade\n1,a\n2,a\n3,b\n");
  EXPECT_THAT(refusal(), HasSubstr("holds several lists"));
}

TEST_F(Tables, RowsWithoutALabelAreLeftOutOnlyOnRequest) {
  touch("{1,2,3}.jpg");
  scratch.write("labels.csv", "file,label\n1.jpg,a\n2.jpg,\n3.jpg,b\n");
  for (const char* path : {"", "labels.csv"}) {
    EXPECT_THAT(refusal(path), HasSubstr("line 3: the label is missing"));
    EXPECT_EQ(reading(path, {{.skip_unlabelled = true}}), "train a=1 b=1; left out 1");
    EXPECT_EQ(open_for_scoring(scratch.path() / path, {{.needs_labels = false}})
                  .validation.value()
                  .size(),
              3);
  }
}

TEST_F(Tables, OneFileWithTwoLabelsIsWarnedOfAndManyAreRefused) {
  touch("{1,2}.jpg");
  scratch.write("labels.csv", "1.jpg,a\n2.jpg,b\n1.jpg,b\n");
  std::ignore = reading();
  EXPECT_THAT(warnings, HasSubstr(R"(1.jpg has both "a" and "b")"));
  scratch.write("labels.csv", "1.jpg,a\n2.jpg,b\n1.jpg,b\n2.jpg,c\n");
  EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = reading(); }),
              HasSubstr("2 rows give a file a second label"));
}

}  // namespace
}  // namespace residua::testing
