#include "data/formats/idx.h"
#include "data/open.h"
#include "data/sample.h"
#include "data/survey.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

std::string two_images() { return encode_idx({2, 1, 3}, "abcdef"); }
std::string two_labels() { return encode_idx({2}, "\x04\x01"); }

ImageSet parse(const std::string& images, const std::string& labels = two_labels()) {
  return parse_idx({"images", as_byte_view(images)}, {"labels", as_byte_view(labels)});
}

TEST(Idx, ReadsPlainGzippedAndMultiMemberFiles) {
  const std::string plain = two_images();
  for (const std::string& file :
       {plain, gzip(plain), gzip(plain.substr(0, 9)) + gzip(plain.substr(9))}) {
    const ImageSet set = parse(file);
    EXPECT_THAT(set.labels, ElementsAre(4, 1));
    EXPECT_EQ(set.classes.size(), 5U);
    EXPECT_THAT(set.load(1).pixels, ElementsAre('d', 'e', 'f'));
  }
}

TEST(Idx, NamesEachKindOfDamage) {
  std::string bad_checksum = gzip(two_images());
  ++bad_checksum[bad_checksum.size() - 6];
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"<html>", "not an IDX file"},
      {two_images().substr(0, 20), "cut short"},
      {two_images() + "x", "longer than its header"},
      {gzip(two_images()).substr(0, 25), "cut short"},
      {bad_checksum, "damaged gzip"},
      {encode_idx({0, 1, 3}, ""), "holds no data"},
      {encode_idx({~0U, ~0U, ~0U}, ""), "limit"},
      {encode_idx({1, 1, 3}, "abc"), "holds 2 labels"},
      {two_labels(), "does not hold grey or RGB images"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_from(ErrorKind::data, [&] { parse(entry.first); }), HasSubstr(entry.second));
  }
}

TEST(Idx, PairsIdxFilesUnderTheirUsualNames) {
  const ScratchFolder scratch;
  scratch.write("train-images-idx3-ubyte", two_images());
  scratch.write("train-images-idx3-ubyte.gz", gzip(two_images()));
  scratch.write("train-labels-idx1-ubyte.gz", gzip(two_labels()));
  scratch.write("t10k-images.idx3-ubyte", encode_idx({1, 1, 3}, "abc"));
  EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = open_splits(scratch.path()); }),
              HasSubstr("Put t10k-labels.idx1-ubyte"));
  scratch.write("t10k-labels.idx1-ubyte", encode_idx({1}, "\x01"));
  EXPECT_EQ(open_splits(scratch.path()).train.value().size(), 2);
  EXPECT_EQ(open_for_scoring(scratch.path()).validation.value().size(), 1);
}

TEST(Sample, IsFashionMnist) {
  const Splits sample = bundled_sample();
  EXPECT_EQ(sample.train.value().size(), 6000);
  EXPECT_EQ(sample.validation.value().size(), 1000);
  EXPECT_EQ(sample.train.value().classes[sample.train.value().labels[0]], "Ankle boot");
  const Survey survey = survey_images(sample.train.value());
  EXPECT_EQ(survey.common_width, 28);
  EXPECT_FALSE(survey.has_colour);
  EXPECT_NEAR(survey.grey.mean[0], 0.286, 0.02);
  EXPECT_NEAR(survey.grey.deviation[0], 0.353, 0.02);
}

}  // namespace
}  // namespace residua::testing
