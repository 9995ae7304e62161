#include "residua/residua.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Value tiny(Value x, int classes) {
  x = relu(conv(x, "conv", {.channels = 8, .bias = true}));
  return linear(max_pool(x, {}), "fc", {.outputs = classes});
}

TEST(Library, TrainsReloadsAndPredictsANetworkOfOnesOwn) {
  const ScratchFolder scratch;
  write_colour_folders(scratch, "data", 8);
  const Dataset data = Dataset::training(scratch.path() / "data");
  const TrainResult result = train(
      tiny, data, data, {{"epochs", "20"}, {"image_size", "8"}, {"out", scratch.path() / "run"}});
  EXPECT_EQ(result.val_top1, 1);

  Classifier classifier(result.weights, tiny, {{"batch-size", "5"}});
  const std::vector<Prediction> predictions = classifier.predict(data);
  ASSERT_EQ(predictions.size(), 24U);
  for (std::size_t i = 0; i < data.size(); ++i) EXPECT_EQ(predictions[i].index, data.label(i));
  EXPECT_EQ(classifier.predict({scratch.path() / "data/red/0.png"}).at(0).label, "red");
  EXPECT_THAT(error_from(ErrorKind::data, [&] { Classifier{result.weights}; }),
              HasSubstr("not built in"));
}

TEST(Library, RefusesSettingsThatItWouldIgnore) {
  const Dataset data = Dataset::sample_validation();
  const auto refusal = [&](const Settings& settings) {
    return error_from(ErrorKind::usage, [&] { train(tiny, data, std::nullopt, settings); });
  };
  EXPECT_THAT(refusal({{"epoch", "1"}}), HasSubstr("Did you mean epochs?"));
  for (const std::string name : {"data", "serve", "interval", "json"})
    EXPECT_THAT(refusal({{name, "1"}}), HasSubstr("setting " + name + ": does not apply"));
}

}  // namespace
}  // namespace residua::testing
