#include "data/open.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;

Splits parse_text(const std::string& text, const ColumnChoice& columns = {}) {
  const ScratchFolder scratch;
  return open_splits(scratch.write(text.starts_with('{') ? "list.jsonl" : "list.csv", text),
                     {{.columns = columns}});
}

std::vector<std::string> rows_of(const ImageSet& set) {
  std::vector<std::string> rows;
  rows.reserve(set.size());
  for (Index i = 0; i < set.size(); ++i)
    rows.push_back(set.name(i).substr(fs::path(set.origin).parent_path().native().size() + 1) +
                   "=" + set.classes[set.labels[i]]);
  return rows;
}

TEST(List, ReadsTheSameHoweverItWasSaved) {
  for (
      const std::string& text : std::vector<std::string>{
          "x/a b.jpg,été\nc.png,dog\n",
          "\xef\xbb\xbfpath,label\r\n\"x/a b.jpg\",\"été\"\r\n\r\n,\r\nc.png,dog",
          "sep=;\nMy photos;;\n\nLabel;File Name;Notes\nété;x\\a b.jpg;one, two\ndog;c.png\n",
          "Bild\tArt\rx/a b.jpg\t été \rc.png\tdog\r",
          "# made by hand\nx/a b.jpg   été\n# more\nc.png\tdog\n",
          ",image,y\n0,x/a b.jpg,été\n,image,y\n1,c.png,dog\n",
          R"({"label": "été", "file_name": "x/a b.jpg"}

{"file_name":"c.png","label":"dog"})",
          "file,dog,été\nx/a b.jpg,0.0,1.0\nc.png,True,False\n",
          "Set, 2024\npath,label,note\nx/a b.jpg,été,\"a \"\"b\"\"\nc\"\nc.png,dog,\n",
          "\xff\xfex\0/\0a\0 \0b\0.\0j\0p\0g\0\t\0\xe9\0t\0\xe9\0\n\0c\0.\0p\0n\0g\0\t\0d\0o\0g\0"s}) {
    EXPECT_THAT(rows_of(parse_text(text).train.value()), ElementsAre("x/a b.jpg=été", "c.png=dog"))
        << text;
  }
}

TEST(List, SplitsGroupsAndNumbers) {
  const Splits splits = parse_text(
      "file,Patient "
      "ID,class,set\na.png,7,1.0,Train\nb.png,8,0,test\nc.png,9,1,valid\nd.png,7,0,train\n");
  EXPECT_THAT(rows_of(splits.train.value()), ElementsAre("a.png=1", "d.png=0"));
  EXPECT_THAT(splits.train.value().groups, ElementsAre(0, 0));
  EXPECT_THAT(rows_of(splits.validation.value()), ElementsAre("c.png=1"));
  EXPECT_THAT(rows_of(parse_text("a.png,train\nb.png,bus\n").train.value()),
              ElementsAre("a.png=train", "b.png=bus"));
  EXPECT_THAT(rows_of(parse_text("a.png,p1,cat\n", {.label = "3", .group = "2"}).train.value()),
              ElementsAre("a.png=cat"));
}

TEST(List, AFlagColumnMarksTheSplitThatItsHeadingNames) {
  for (const auto& [heading, trained] : {std::pair{"is_valid", "b.png=dog"},
                                         {"Is Test", "b.png=dog"},
                                         {"is_training", "a.png=cat"}}) {
    const Splits splits =
        parse_text(fmt::format("file,label,{}\na.png,cat,TRUE\nb.png,dog,0\n", heading));
    EXPECT_THAT(rows_of(splits.train.value()), ElementsAre(trained));
    EXPECT_EQ(splits.validation.value().size(), 1);
  }
  const std::string text = "file,label,held\na.png,cat,1\nb.png,dog,0\n";
  EXPECT_FALSE(parse_text(text).validation);
  EXPECT_THAT(rows_of(parse_text(text, {.split = "held"}).validation.value()),
              ElementsAre("a.png=cat"));
}

TEST(List, NamesWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "no rows of a path and a label"},
      {"a.jpg\nb.jpg\n", "no rows of a path and a label"},
      {"a.jpg,cat\nb.jpg,\n", "list.csv, line 2: the label is missing"},
      {"a.jpg,\nb.jpg,cat\n", "line 1: the label is missing"},
      {"a.jpg,cat\nb,c.jpg,dog\n", "line 2: has 3 cells, not 2"},
      {"a.jpg,cat\n\"b.jpg,dog\n", "line 2: a quote is never closed"},
      {"a.jpg,cat\nb.jpg,\xe9t\xe9\n", "line 2: not UTF-8"},
      {"file,a,b\na.jpg,1,1\nb.jpg,0,0\n", "--label-column"},
      {"{\"file\": \"a.jpg\", \"label\": 1}\n[2]\n", "line 2: is not a JSON object"},
      {"file,label,split\na.jpg,cat,0\nb.jpg,dog,1\n", "\"0\" is not a split"},
      {"file,a,b\n1.jpg,1,0\n2.jpg,,1\n3.jpg,1,0\n4.jpg,n/a,1\n5.jpg,1,0\n",
       "line 5: \"n/a\" is neither 0 nor 1"},
      {"file,grade,left,right\n1.jpg,A,1,0\n2.jpg,B,0,1\n", "--label-column"},
      {"id,label\n#1,cat\n", "lists no images"},
      {"a.jpg,cat,7\n", "--label-column"},
      {"path,label,split\na.jpg,cat,dev\n", "\"dev\" is not a split"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_from(ErrorKind::data, [&] { parse_text(entry.first); }),
                HasSubstr(entry.second));
  }
  EXPECT_THAT(
      error_from(ErrorKind::data, [] { parse_text("path,kind\na.jpg,cat\n", {.label = "knid"}); }),
      HasSubstr("Did you mean kind?"));
}

}  // namespace
}  // namespace residua::testing
