// Reading the targets of multi-label and regression, and matching them to a network's.
#include "data/targets.h"

#include <fmt/ranges.h>

#include "base/binary.h"
#include "base/text.h"
#include "data/class_matching.h"
#include "data/label_checks.h"
#include "support/trees.h"

namespace residua::testing {
namespace {

/// Spells a set as in "a/b: 1 0, nan 1".
std::string spelt(const ImageSet& set) {
  std::vector<std::string> rows;
  rows.reserve(set.size());
  for (Index i = 0; i < set.size(); ++i)
    rows.push_back(fmt::format("{}", fmt::join(set.targets_of(i), " ")));
  return join(set.classes, "/") + ": " + join(rows, ", ");
}

class Targets : public TreeTest {
 protected:
  Targets() { touch("images/{1,2,3,4,5,6}.jpg"); }

  void want(Task task, std::optional<std::string> columns = {}) {
    options.layout.task = task;
    options.layout.columns.label = std::move(columns);
  }

  /// Describes the splits as in "train a/b: 1 0, 0 1; val a/b: 1 1".
  [[nodiscard]] std::string targets_in(const fs::path& below) {
    std::ignore = reading(below, options);
    std::string text;
    for (const auto& [name, set] : {std::pair{"train", &splits.train},
                                    {"; val", &splits.validation},
                                    {"; test", &splits.test}}) {
      if (*set) text += fmt::format("{} {}", name, spelt(**set));
    }
    return text;
  }

  [[nodiscard]] std::string read(const std::string& table, const std::string& name = "t.csv") {
    scratch.write(name, table);
    std::ignore = reading(name, options);
    return spelt(splits.train.value());
  }

  [[nodiscard]] std::string error_in(const std::string& table) const {
    scratch.write("t.csv", table);
    return refusal("t.csv", options);
  }

  /// Returns a table whose column "tags" has these cells, each in CSV's quotes.
  [[nodiscard]] static std::string tagged(const std::vector<std::string>& cells) {
    std::string table = "image,tags\n";
    for (std::size_t i = 0; i < cells.size(); ++i) {
      table += fmt::format("{}.jpg,\"", i + 1);
      for (const char letter : cells[i]) table.append(letter == '"' ? 2 : 1, letter);
      table += "\"\n";
    }
    return table;
  }

  void write_arrays(std::string_view shape, const std::vector<double>& values) const {
    scratch.write("a.npz", zip_of({{"x.npy", npy_of("|u1", "(3, 1, 1)", "abc")},
                                   {"y.npy", npy_of("<f8", shape, bytes_in(values))}}));
  }

  OpenOptions options;
};

TEST_F(Targets, ColumnsOfFlagsMayBeSpeltInManyWaysOrBeMissing) {
  want(Task::multilabel);
  EXPECT_EQ(read("image,a,b\n1.jpg,1,0\n2.jpg,TRUE,no\n3.jpg,0.0,1.0\n4.jpg,NA,Yes\n5.jpg,0,\n"),
            "a/b: 1 0, 1 0, 0 1, nan 1, 0 nan");
  want(Task::multilabel, "B,2");
  EXPECT_EQ(read("image,a,b\n1.jpg,1,0\n2.jpg,0,0\n"), "b/a: 0 1, 0 0");
  want(Task::multilabel, "a");
  EXPECT_EQ(read("image,a,b\n1.jpg,1,0\n2.jpg,0,0\n"), "a: 1, 0");
  want(Task::multilabel, "a,a");
  EXPECT_THAT(error_in("image,a,b\n1.jpg,1,0\n"), HasSubstr("two of the targets are named \"a\""));
}

TEST_F(Targets, OtherValuesAmongFlagsAreNeverGuessedAt) {
  for (const std::string odd : {"-1", "2", "0.5", "maybe", "-"}) {
    for (const char* columns : {"", "b", "a,b"}) {
      want(Task::multilabel, *columns == 0 ? std::nullopt : std::optional<std::string>(columns));
      EXPECT_THAT(error_in("image,a,b\n1.jpg,1,0\n2.jpg,0," + odd + "\n3.jpg,1,1\n"),
                  HasSubstr("line 3: \"" + odd + "\" in the column \"b\" is neither 0 nor 1"));
    }
  }
}

TEST_F(Targets, TagsMayHaveAnySeparatorOrBeLists) {
  want(Task::multilabel);
  for (const std::string both : {"dog cat", "dog;cat", "dog, cat", "dog|cat|", "['dog', 'cat']",
                                 R"(["dog","c\u0061t"])", "['dog' 'cat']", "{dog,cat}"})
    EXPECT_EQ(read(tagged({"", "cat", both, "dog", "[]"})), "cat/dog: 0 0, 1 0, 1 1, 0 1, 0 0");
  EXPECT_EQ(read(tagged({"10 2", "0", "1"})), "0/1/2/10: 0 0 1 1, 1 0 0 0, 0 1 0 0");
  EXPECT_EQ(read("1.jpg dog cat\n2.jpg\n3.jpg cat\n4.jpg dog\n", "t.txt"),
            "cat/dog: 1 1, 0 0, 1 0, 0 1");
  EXPECT_EQ(read(R"({"file_name": "1.jpg", "labels": ["sea lion"]})"
                 "\n"
                 R"({"file_name": "2.jpg", "labels": []})",
                 "t.jsonl"),
            "sea lion: 1, 0");
}

TEST_F(Targets, BlanksInTagsAreKeptOrAskedAbout) {
  want(Task::multilabel);
  EXPECT_EQ(read(tagged({"sea lion;gull", "sea lion", "gull"})), "gull/sea lion: 1 1, 0 1, 1 0");
  EXPECT_EQ(read(tagged({"cat, tabby|dog", "dog"})), "cat, tabby/dog: 1 1, 0 1");
  EXPECT_EQ(read(tagged({"bare_ground haze", "road"})), "bare_ground/haze/road: 1 1 0, 0 0 1");
  for (const auto& cells :
       {std::vector<std::string>{"gull", "sea lion", "gull sea lion"}, {"lion", "sea lion"}})
    EXPECT_THAT(error_in(tagged(cells)), HasSubstr("line 3: \"sea lion\" may be one tag or two"));
  EXPECT_EQ(read(tagged({"lion;", "sea lion"})), "lion/sea lion: 1 0, 0 1");
  options.layout.earlier_classes = {"lion", "sea lion"};
  EXPECT_EQ(read(tagged({"sea lion"})), "sea lion: 1");
  options.layout.earlier_classes = {"lion", "sea"};
  EXPECT_EQ(read(tagged({"sea lion"})), "lion/sea: 1 1");
}

TEST_F(Targets, CellsThatOnlyLookLikeTagsAreRefused) {
  want(Task::multilabel);
  EXPECT_THAT(error_in(tagged({"a;b", "a,b"})), HasSubstr("line 3: \"a,b\" may be one tag or"));
  EXPECT_THAT(error_in(tagged({"a", "a b", "b;"})), HasSubstr("both semicolons and blanks"));
  EXPECT_THAT(error_in(tagged({"[0, 1, 0]", "[1, 1, 0]"})), HasSubstr("is a row of 0 and 1"));
  EXPECT_THAT(error_in(tagged({"0,5", "1", "0"})), HasSubstr("neither 0 nor 1"));
  EXPECT_THAT(error_in(tagged({"['a', b]"})), HasSubstr("not a list of quoted tags"));
}

TEST_F(Targets, FirstRowsWithEmptyCellsAreNotTakenForTitles) {
  want(Task::multilabel, "found");
  EXPECT_EQ(read("id,found\n1,\n2,x;y\n"), "x/y: 0 0, 1 1");
  EXPECT_EQ(read("scan,found\n1.jpg,\n2.jpg,x;y\n"), "x/y: 0 0, 1 1");
  std::string healthy = "scan\tfound\n";
  for (int i = 0; i < 120; ++i) healthy += "1.jpg\t\n";
  EXPECT_THAT(read(healthy + "2.jpg\tx\n"), ::testing::EndsWith("0, 0, 1"));
  want(Task::regression, "a,b");
  EXPECT_EQ(read("scan,a,b\n1.jpg,5,\n2.jpg,6,7\n"), "a/b: 5 nan, 6 7");
  want(Task::regression, "2,3");
  EXPECT_EQ(read("1.jpg,5,\n2.jpg,6,7\n"), "2/3: 5 nan, 6 7");
}

TEST_F(Targets, NumbersMayHaveDecimalCommasWhereThatIsPlain) {
  want(Task::regression);
  EXPECT_EQ(read("image,mass\n1.jpg,-1.5\n2.jpg,2e3\n3.jpg,\xe2\x88\x92"
                 "4\n"),
            "mass: -1.5, 2000, -4");
  EXPECT_EQ(read("image;mass\n1.jpg;1,250\n2.jpg;7\n"), "mass: 1.25, 7");
  EXPECT_EQ(read("image\tmass\n1.jpg\t1,250\n2.jpg\t0,5\n"), "mass: 1.25, 0.5");
  EXPECT_THAT(error_in("image,mass\n1.jpg,7\n2.jpg,\"1,250\"\n"),
              HasSubstr("line 3: the comma of \"1,250\" in the column \"mass\" may mark decimals"));
  EXPECT_THAT(error_in("image;mass\n1.jpg;1.250\n2.jpg;0,5\n"), HasSubstr("one decimal mark"));
  for (const std::string odd : {"inf", "-Infinity", "1e999", "12 mm", "<5", "1e300"}) {
    EXPECT_THAT(error_in("image,mass\n1.jpg,7\n2.jpg," + odd + "\n"),
                HasSubstr("line 3: \"" + odd + "\" in the column \"mass\" is"));
  }
}

TEST_F(Targets, ASpreadsheetsSummaryRowsAreNoImages) {
  want(Task::regression);
  EXPECT_EQ(read("image,mass\n1.jpg,3\n2.jpg,5\n3.jpg,1\nGrand Total,9\nMEAN,3\n"),
            "mass: 3, 5, 1");
  want(Task::multilabel);
  EXPECT_EQ(read("image,a,b\n1.jpg,1,0\n2.jpg,1,1\n3.jpg,0,1\nTotal,2,2\n"), "a/b: 1 0, 1 1, 0 1");
}

TEST_F(Targets, ARowWithoutAnyIsUnlabelled) {
  for (const auto& [task, table, rest] :
       {std::tuple{Task::regression, "image,a\n1.jpg,3\n2.jpg,NaN\n3.jpg,\n", "a: 3"},
        {Task::multilabel, "image,a,b\n1.jpg,1,0\n2.jpg,,n/a\n3.jpg\n", "a/b: 1 0"},
        {Task::multilabel, "image,tags\n1.jpg,a\n2.jpg,NA\n3.jpg,None\n4.jpg\n", "a: 1, 0"}}) {
    want(task);
    options.layout.skip_unlabelled = false;
    EXPECT_THAT(error_in(table), HasSubstr("line 3: every target is missing"));
    options.layout.skip_unlabelled = true;
    EXPECT_EQ(read(table), rest);
    EXPECT_EQ(splits.left_out.at(0).count, 2);
  }
}

TEST_F(Targets, ColumnsAreFoundOnlyIfOneReadingIsPlausible) {
  // The grade looks like a flag, and c is missing, in all of the first rows.
  std::string table = "image,a,grade,c\n";
  for (int i = 0; i < 150; ++i) table += i < 110 ? "1.jpg,1,0,\n" : "2.jpg,0,3,1\n";
  want(Task::multilabel);
  EXPECT_THAT(read(table), ::testing::StartsWith("a/c: 1 nan,"));
  EXPECT_THAT(splits.train.value().remarks, ::testing::Contains(HasSubstr("not used: \"grade\"")));
  EXPECT_THAT(error_in("image,tags,a,b\n1.jpg,x y,0,1\n"),
              HasSubstr("Add --label-column a,b, or --label-column tags."));
  want(Task::regression);
  EXPECT_THAT(error_in("image,age,leaf mass\n1.jpg,3,1.5\n"),
              HasSubstr("Add --label-column age, or --label-column 'leaf mass', or --label-column "
                        "'age,leaf mass'."));
  EXPECT_EQ(read(",image,site,patient,fold,age\n0,1.jpg,Bern,7,1,31\n"), "age: 31");
  EXPECT_THAT(error_in("image,site,kind\n1.jpg,Bern,x\n"), HasSubstr("has no column of numbers"));
}

TEST_F(Targets, KnownNamesChooseTheColumns) {
  want(Task::regression);
  options.layout.earlier_classes = {"c", "a"};
  EXPECT_EQ(read("image,A,b,c\n1.jpg,1,2,3\n"), "c/A: 3 1");
  EXPECT_THAT(error_in("image,a,b\n1.jpg,1,2\n"), HasSubstr("has no column for the target c."));
  options.layout.earlier_classes = {"c"};
  EXPECT_THAT(error_in("image,b\n1.jpg,2\n"), HasSubstr("has no column for the target c."));
  want(Task::multilabel);
  options.layout.earlier_classes = {"cat", "image"};
  EXPECT_EQ(read("image,tags,blurred\n1.jpg,cat image,0\n"), "cat/image: 1 1");
}

TEST_F(Targets, TheDefaultTaskSuggestsAnotherButNeverTakesIt) {
  EXPECT_THAT(error_in("image,a,b\n1.jpg,1,1\n2.jpg,0,0\n3.jpg,1,1\n"),
              HasSubstr("add --task multilabel"));
  EXPECT_THAT(error_in("image,a,b\n1.jpg,1.5,7\n2.jpg,2.5,8\n"),
              HasSubstr("add --task regression"));
  write_arrays("(3, 2)", {1, 1, 0, 0, 0, 1});
  EXPECT_THAT(refusal("a.npz"), HasSubstr("add --task multilabel"));
  write_arrays("(3, 2)", {1, 1.5, 0, 0, 0, 1});
  EXPECT_THAT(refusal("a.npz"), HasSubstr("add --task regression"));
}

TEST_F(Targets, SplitsComeFromAColumnOrFromTablesEvenInAnArchive) {
  want(Task::regression);
  scratch.write("one/all.csv", "image,age,split\n1.jpg,3,train\n2.jpg,4,val\n3.jpg,5,test\n");
  touch("one/{1,2,3}.jpg");
  EXPECT_EQ(targets_in("one"), "train age: 3; val age: 4; test age: 5");
  // The training table names the target, so the others' further columns are no rivals.
  scratch.write("set.zip", zip_of({{"images/1.jpg", "1"},
                                   {"images/2.jpg", "2"},
                                   {"images/3.jpg", "3"},
                                   {"test.csv", "image,height\n3.jpg,170\n"},
                                   {"train.csv", "image,age\n1.jpg,3\n"},
                                   {"val.csv", "image,height,age\n2.jpg,180,4\n"}}));
  EXPECT_EQ(targets_in("set.zip"), "train age: 3; val age: 4");
  EXPECT_EQ(splits.left_out.at(0).reason, "the test split has no labels");
  touch("lists/{1,2,3}.jpg");
  scratch.write("lists/labels.csv", "image,age\n1.jpg,3\n2.jpg,4\n3.jpg,5\n");
  scratch.write("lists/test_list.txt", "2.jpg\n");
  EXPECT_EQ(targets_in("lists"), "train age: 3, 5; val age: 4");
}

TEST_F(Targets, ATableIsNeverPassedOverInSilence) {
  want(Task::multilabel);
  scratch.write("train.csv", "image,a,b\n1.jpg,1,0\n2.jpg,0,1\n");
  scratch.write("val.csv", "image,a\n3.jpg,1\n");
  EXPECT_THAT(refusal("", options), HasSubstr("val.csv: has no column for the target b."));
  scratch.write("val.csv", "image,a,b\n3.jpg,1,1\n");
  scratch.write("train2.csv", "image,a,b\n1.jpg,1,1\n2.jpg,0,1\n");
  EXPECT_THAT(refusal("", options), HasSubstr("holds several lists"));
}

TEST_F(Targets, ACompetitionsEmptyTestRowsAreNoNegatives) {
  want(Task::multilabel);
  scratch.write("t.csv",
                "image,tags,split\n1.jpg,a,train\n2.jpg,,train\n3.jpg,,test\n4.jpg,,test\n"
                "5.jpg,,test\n");
  for (const char* path : {"", "t.csv"}) EXPECT_EQ(targets_in(path), "train a: 1, 0");
}

TEST_F(Targets, ATableBeatsClassFoldersWhichGiveNone) {
  want(Task::regression);
  touch("set/{cat,dog}/{a,b}.jpg");
  EXPECT_THAT(refusal("set", options), HasSubstr("class folders give only classes"));
  scratch.write("records/train.tfrecord", record("x", 1) + record("y", 2));
  EXPECT_THAT(refusal("records", options), HasSubstr("gives only classes, and no regression"));
  options.layout.needs_labels = false;
  for (const auto& [path, images] : {std::pair{"set", 4}, {"records", 2}})
    EXPECT_EQ(open_for_scoring(scratch.path() / path, options).validation.value().size(), images);
  options.layout.needs_labels = true;
  scratch.write("set/ages.csv", "path,age\ncat/a.jpg,3\ndog/a.jpg,4\ndog/b.jpg,9\n");
  EXPECT_EQ(targets_in("set"), "train age: 3, 4, 9");
}

TEST_F(Targets, ArraysHaveOneColumnOrSeveral) {
  const double nan = missing_target;
  want(Task::regression);
  write_arrays("(3,)", {1.5, -2, 7});
  EXPECT_EQ(targets_in("a.npz"), "train 0: 1.5, -2, 7");
  write_arrays("(3,)", {1, std::numeric_limits<double>::infinity(), 7});
  EXPECT_THAT(refusal("a.npz", options), HasSubstr("a.npz[y]: row 1, column 0 holds inf"));
  write_arrays("(2,)", {1, 2});
  EXPECT_THAT(refusal("a.npz", options), HasSubstr("but there are 3 images"));
  want(Task::multilabel);
  write_arrays("(3, 2)", {1, 1, 0, -1, 0, 1});
  EXPECT_THAT(refusal("a.npz", options), HasSubstr("row 1, column 1 holds -1"));
  write_arrays("(3, 2)", {1, nan, nan, nan, 0, 1});
  EXPECT_THAT(refusal("a.npz", options), HasSubstr("every target of row 1 is missing"));
  options.layout.skip_unlabelled = true;
  EXPECT_EQ(targets_in("a.npz"), "train 0/1: 1 nan, 0 1");
  EXPECT_THAT(splits.train.value().name(1), ::testing::EndsWith("#2"));
}

TEST_F(Targets, TooManyAreRefusedBeforeTheyTakeMemory) {
  want(Task::multilabel);
  std::string table = "image,tags\n";
  for (int i = 0; i < 12'000; ++i) table += fmt::format("1.jpg,a{0};b{0}\n", i);
  EXPECT_THAT(error_in(table), HasSubstr("12,000 images with 24,000 targets each are past"));
}

ImageSet set_of_targets(Task task, TargetNaming naming, std::vector<std::string> names,
                        std::vector<double> values) {
  ImageSet set{.origin = "set", .labels = std::vector<std::int32_t>(values.size() / names.size())};
  give_targets(set, task, naming, std::move(names), std::move(values));
  return set;
}

std::string mismatch_of(ImageSet set, const std::vector<std::string>& names) {
  return error_from(ErrorKind::data, [&] { adopt_classes(set, names, {"w"}); });
}

TEST(TargetMatching, GoesByName) {
  const auto columns = set_of_targets(Task::regression, TargetNaming::columns, {"b", "A"}, {1, 2});
  EXPECT_THAT(mismatch_of(columns, {"a", "b", "c"}), HasSubstr("no column for the target \"c\""));
  EXPECT_THAT(mismatch_of(columns, {"a"}), HasSubstr("the column \"b\" is not among"));
  ImageSet set = columns;
  adopt_classes(set, {"a", "b"}, {"w"});
  EXPECT_EQ(spelt(set), "a/b: 2 1");

  set = set_of_targets(Task::multilabel, TargetNaming::tags, {"b", "c", "x"}, {1, 0, 0, 1, 1, 0});
  EXPECT_THAT(mismatch_of(set, {"a", "b"}), HasSubstr("the tag \"c\" is not among"));
  adopt_classes(set, {"c", "a", "b"}, {"w"});
  EXPECT_EQ(spelt(set), "c/a/b: 0 0 1, 1 0 1");
}

TEST(TargetMatching, GoesByPositionWhereOneSideHasNoNames) {
  ImageSet set = set_of_targets(Task::regression, TargetNaming::positions, {"0", "1"}, {1, 2});
  EXPECT_THAT(mismatch_of(set, {"a"}), HasSubstr("has 2 targets an image, but w has 1"));
  EXPECT_EQ(adopt_classes(set, {"b", "a"}, {"w"}).method, "in the order of the columns");
  EXPECT_EQ(spelt(set), "b/a: 1 2");
  set = set_of_targets(Task::regression, TargetNaming::columns, {"b", "a"}, {1, 2});
  EXPECT_THAT(adopt_classes(set, {"0", "1"}, {"w"}).names, ElementsAre("b", "a"));
}

TEST(TargetChecks, NoticeWhatCannotBeLearnt) {
  const auto verdict = [](Task task, const std::vector<double>& values) {
    const ImageSet set = set_of_targets(task, TargetNaming::columns, {"a", "b"}, values);
    std::string text = data_error_from([&] { refuse_unlearnable_labels(set); }) ? "refused " : "";
    warn_of_odd_classes(set, {[&](const std::string& warning) { text += warning; }});
    return text;
  };
  const auto says = [](const char* start) { return ::testing::StartsWith(start); };
  EXPECT_EQ(verdict(Task::regression, {1, 2, 3, 4}), "");
  EXPECT_THAT(verdict(Task::regression, {1, 2, 3, 2}), says("refused set: the target \"b\" is 2"));
  EXPECT_THAT(verdict(Task::regression, {1, missing_target, 3, missing_target}),
              says("refused set: the target \"b\" is missing for every"));
  EXPECT_THAT(verdict(Task::regression, {1, 2, -999, 4}),
              says("set: the target \"a\" has the value"));
  EXPECT_THAT(verdict(Task::multilabel, {1, 0, 0, 0}),
              says("set: the label \"b\" has no positive"));
  EXPECT_THAT(verdict(Task::multilabel, {1, 0, 1, 0}), says("refused"));
}

TEST_F(Targets, AFileThatIsListedTwiceMustHaveTheSameTargets) {
  want(Task::regression, "a,b");
  std::ignore = read("image,a,b\n1.jpg,1,\n1.jpg,1,\n");
  EXPECT_EQ(warnings, "");
  std::ignore = read("image,a,b\n1.jpg,1,\n1.jpg,1,2\n");
  EXPECT_THAT(warnings, HasSubstr(R"(both "a=1" and "a=1|b=2")"));
}

}  // namespace
}  // namespace residua::testing
