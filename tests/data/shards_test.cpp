#include <sys/resource.h>

#include "base/binary.h"
#include "base/checksum.h"
#include "data/formats/tfrecord.h"
#include "data/open.h"
#include "data/tools/dali_index.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;

class Shards : public ::testing::Test {
 protected:
  /// Each image's bytes and class, or its error.
  [[nodiscard]] static std::vector<std::string> contents_of(const ImageSet& set) {
    std::vector<std::string> contents;
    for (Index i = 0; i < set.size(); ++i) {
      const auto error = data_error_from([&] {
        const Bytes image = std::get<Bytes>(set.read_labelled(i));
        contents.push_back(
            fmt::format("{} {}", as_text(image).substr(0, 5), set.classes[set.labels[i]]));
      });
      if (error) contents.push_back(*error);
    }
    return contents;
  }

  [[nodiscard]] std::vector<std::string> read(const char* name, const std::string& bytes) const {
    return contents_of(open_for_scoring(scratch.write(name, bytes)).validation.value());
  }

  ScratchFolder scratch;
  std::string first = record("first" + std::string(20000, 'x'), 1, "cat");
  std::string second = record("next", 2, "dog");
  std::string last = record("last", 1, "cat");
};

TEST_F(Shards, TheFramingIsTensorFlows) {
  EXPECT_EQ(tfrecord::framed(std::string(2087, 'x')).substr(0, 12),
            "\x27\x08\0\0\0\0\0\0\x90\x55\x0b\x01"s);
}

TEST_F(Shards, RecordsPlainAndGzipped) {
  EXPECT_THAT(read("a.tfrecord", first + second), ElementsAre("first cat", "next dog"));
  EXPECT_THAT(read("a.tfrecord.gz", gzip(first + second)), ElementsAre("first cat", "next dog"));
  EXPECT_THAT(read("b.tfrecord", first + record("next", 1, "dog")),
              ElementsAre("first 1", "next 1"));
}

TEST_F(Shards, AnyDamagedByteCostsOnlyItsRecord) {
  for (std::size_t at = 0; at < second.size(); ++at) {
    std::string spoilt = second;
    spoilt[at] ^= 0x21;
    const ImageSet set =
        open_for_scoring(scratch.write("a.tfrecord", first + spoilt + last)).validation.value();
    ASSERT_THAT(
        contents_of(set),
        ElementsAre("first cat",
                    AllOf(HasSubstr(fmt::format("a.tfrecord, record 1 at byte {}", first.size())),
                          HasSubstr("checksum")),
                    "last cat"))
        << at;
    EXPECT_EQ(set.classes.size(), 1U);
  }
}

TEST_F(Shards, AHugeLengthAndACutAreNamed) {
  const std::string length = bytes_of(std::uint64_t{1} << 40U);
  const std::string huge = length + bytes_of(std::rotr(crc32c(length), 15) + 0xa282ead8U);
  EXPECT_THAT(
      read("a.tfrecord", first + huge + last + second.substr(0, 30)),
      ElementsAre("first cat", HasSubstr("past the limit"), "last cat", HasSubstr("cut short")));
}

TEST_F(Shards, AFileCutShortAfterOpeningLosesOnlyItsEnd) {
  const fs::path file = scratch.write("a.tfrecord", first + second);
  const ImageSet set = open_for_scoring(file).validation.value();
  EXPECT_EQ(contents_of(set).back(), "next dog");
  fs::resize_file(file, first.size() + 20);
  EXPECT_THAT(contents_of(set), ElementsAre("first cat", HasSubstr("cut short")));
}

TEST_F(Shards, DalisIndexSeparatesDamagedNeighboursAndAStaleOneIsIgnored) {
  std::string records;
  for (int i = 0; i < 12; ++i) records += second;
  scratch.write("train-00000-of-00001", records);
  EXPECT_EQ(write_dali_indexes(plan_dali_indexes(scratch.path(), {}), {}).records, 12);
  records[0] = records[second.size()] = '?';
  EXPECT_EQ(read("train-00000-of-00001", records).size(), 12U);
  EXPECT_THAT(read("train-00000-of-00001", second + last), ElementsAre("next dog", "last cat"));
}

TEST_F(Shards, MoreShardsThanDescriptors) {
  for (int i = 0; i < 200; ++i) scratch.write(fmt::format("train-{:05}-of-00200", i), second);
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit low{48, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  EXPECT_EQ(contents_of(open_for_scoring(scratch.path()).validation.value()),
            std::vector(200, "next dog"s));
  setrlimit(RLIMIT_NOFILE, &before);
}

TEST_F(Shards, RecordsPastFourGibibytes) {
  // Holes stand for the payloads of five records, of which only the headers are written.
  const std::string length = bytes_of(std::uint64_t{1} << 30U);
  const fs::path file = scratch.write("a.tfrecord", "");
  for (int i = 0; i < 5; ++i) {
    append_to_file(file, length + bytes_of(std::rotr(crc32c(length), 15) + 0xa282ead8U));
    fs::resize_file(file, fs::file_size(file) + (1U << 30U) + 4);
  }
  append_to_file(file, second);
  const InputFile input(file);
  ReadAhead reader(input);
  ImageIndex index;
  index.files.push_back(file.native());
  tfrecord::walk(input, reader, [&](Place place) { index.places.push_back(place); });
  ASSERT_EQ(index.places.size(), 6U);
  const ImageSet set = open_shards({file}, index, [](Bytes bytes, const Place&) { return bytes; });
  EXPECT_EQ(as_text(std::get<Bytes>(set.read(5))), second);
  EXPECT_THAT(set.name(5), HasSubstr("at byte 5368709200"));
}

TEST_F(Shards, WebDatasetWithLongNamesAndClutter) {
  const std::string tar = tar_member("d/1.cls", "cat\n") + tar_member("d/._1.jpg", "junk") +
                          tar_member("d/1.jpg", "first") + tar_member("d/1.json", "{}") +
                          tar_member("p", "14 path=2.PNG\n", 'x') + tar_member("short", "next") +
                          tar_member("l", "2.cls", 'L') + tar_member("short", "dog") +
                          tar_member("3.png", "alone") + std::string(1024, '\0');
  for (const auto& contents : {read("a.tar", tar), read("a.tgz", gzip(tar))}) {
    EXPECT_THAT(contents, ElementsAre("first cat", "next dog", HasSubstr("has no label")));
  }
  const std::string cut = gzip(tar);
  EXPECT_THAT(read("b.tgz", cut.substr(0, cut.size() - 6)).back(), HasSubstr("cut short"));
}

TEST_F(Shards, ADamagedTarHeaderCostsOneSample) {
  std::string tar;
  for (const std::string key : {"aaa", "bbb", "ccc"}) {
    tar += tar_member(key + ".cls", "1") + tar_member(key + ".png", key);
  }
  for (const std::size_t header : {2048, 3072}) {
    std::string spoilt = tar;
    spoilt[header] = '?';
    EXPECT_THAT(
        read("a.tar", spoilt),
        ElementsAre("aaa 1", HasSubstr(fmt::format("record 1 at byte {}", header)), "ccc 1"));
  }
}

TEST_F(Shards, AnUnusableCacheOnlyCostsTime) {
  setenv("RESIDUA_CACHE", scratch.write("a file", "").c_str(), 1);
  EXPECT_THAT(read("a.tfrecord.gz", gzip(second)), ElementsAre("next dog"));
}

}  // namespace
}  // namespace residua::testing
