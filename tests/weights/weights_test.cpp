#include "engine/state.h"

#include <cmath>

#include "backend/cpu/cpu_backend.h"
#include "graph/buffers.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

std::string with_header(const std::string& header, const std::string& data) {
  std::string file(8, '\0');
  file[0] = static_cast<char>(header.size() % 256);
  file[1] = static_cast<char>(header.size() / 256);
  return file + header + data;
}

SafetensorsFile parse(const std::string& contents) {
  return {Bytes(contents.begin(), contents.end()), "file"};
}

// Written out by hand, as format 1 defines it: every later version must open this.
std::string format_1_file() {
  return with_header(
      R"({"__metadata__":{"format":"pt","residua.format_version":"1","residua.model":"custom",)"
      R"("residua.classes":"[\"cat\",\"dog\"]","residua.preprocessing":"{\"height\":5,\"width\":6,)"
      R"(\"channels\":1,\"crop_ratio\":0.5,\"mean\":[0.1,0.2,0.3],\"std\":[1,2,3]}"},)"
      R"("half":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}})",
      std::string("\x00\x3c\x00\xc0", 4));
}

TEST(Safetensors, OpensFormat1) {
  const SafetensorsFile file = parse(format_1_file());
  EXPECT_THAT(file.values("half"), ElementsAre(1, -2));
  const ModelCard card = read_card(file);
  EXPECT_EQ(card.model, "custom");
  EXPECT_THAT(card.classes, ElementsAre("cat", "dog"));
  EXPECT_EQ(card.preprocessing.batch_shape(1), (Shape{1, 5, 6, 1}));
  EXPECT_EQ(card.preprocessing.crop_ratio, 0.5);
  EXPECT_THAT(card.preprocessing.statistics.mean, ElementsAre(0.1, 0.2, 0.3));
  EXPECT_THAT(card.preprocessing.statistics.deviation, ElementsAre(1, 2, 3));
}

TEST(Safetensors, NamesWhatAFileIsInstead) {
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return with_header(
        R"({"t":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}}", "1234");
  };
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
      {"some text, some text", "not a safetensors file"},
      {format_1_file().substr(0, 40), "cut short"},
      {with_header("{oops}", ""), "not the JSON"},
      {tensor("[2]", "[0,8]"), "past the end"},
      {tensor("[2]", "[0,4]"), "disagree"},
      {tensor("[4611686018427387905]", "[0,4]"), "disagree"},
      {tensor("[1e300]", "[0,4]"), "whole number"},
      {with_header(R"({"__metadata__":{"residua.format_version":"99"}})", ""), "newer Residua"},
      {with_header(R"({"__metadata__":{"residua.format_version":"1"}})", ""),
       "metadata is damaged"},
      {tensor("[1]", "[0,4]"), "under timm's names"}};
  for (const auto& entry : cases) {
    EXPECT_THAT(error_from(ErrorKind::data, [&] { std::ignore = read_card(parse(entry.first)); }),
                HasSubstr(entry.second));
  }
}

TEST(Safetensors, DamageGivesACardOrADataError) {
  for (std::uint64_t seed = 0; seed < 2000; ++seed) {
    try {
      const SafetensorsFile file = parse(damaged(format_1_file(), seed));
      for (const auto& [name, entry] : file.entries()) EXPECT_LE(file.values(name).size(), 2U);
      EXPECT_FALSE(read_card(file).classes.empty());
    } catch (const Error& error) {
      EXPECT_EQ(error.kind(), ErrorKind::data) << seed;
    }
  }
}

class Weights : public ::testing::Test {
 protected:
  static Network network_with(int channels) {
    return {[=](Value x, int classes) {
              return linear(conv(x, "conv", {.channels = channels, .kernel = 2, .padding = 0}),
                            "fc", {.outputs = classes});
            },
            {1, 2, 2, 3},
            2};
  }

  ScratchFolder scratch;
  fs::path path = scratch.path() / "w.safetensors";
  std::unique_ptr<Backend> backend = make_cpu_backend();
  Network network = network_with(1);
  Engine engine{*backend, network, {{Pass::inference}}};
  Index filter = network.variables()[0].offset;
};

TEST_F(Weights, AreSavedInPytorchsLayoutAndLoadBack) {
  const std::vector<float> ours{0, 1, 2, 10, 11, 12, 20, 21, 22, 30, 31, 32};
  engine.write(buffer::parameters, filter, ours);
  save_weights(engine, {"custom", {"a", "b"}, {}}, path);
  const SafetensorsFile file = SafetensorsFile::read(path);
  EXPECT_THAT(file.entries().at("conv.weight").dimensions, ElementsAre(1, 3, 2, 2));
  EXPECT_THAT(file.values("conv.weight"), ElementsAre(0, 10, 20, 30, 1, 11, 21, 31, 2, 12, 22, 32));

  initialize_weights(engine, 1);
  load_weights(engine, file);
  std::vector<float> loaded(ours.size());
  engine.read(buffer::parameters, filter, loaded);
  EXPECT_EQ(loaded, ours);
  EXPECT_THAT(misfit_of(file, network_with(2)).value(),
              HasSubstr("conv.weight has shape [1, 3, 2, 2], not [2, 3, 2, 2]"));
}

TEST_F(Weights, ThatAreNotFiniteAreNeverSaved) {
  engine.write(buffer::parameters, filter, std::array{NAN});
  EXPECT_THAT(error_from(ErrorKind::failure, [&] { save_weights(engine, {}, path); }),
              HasSubstr("conv.weight is not finite"));
  EXPECT_FALSE(fs::exists(path));
}

}  // namespace
}  // namespace residua::testing
