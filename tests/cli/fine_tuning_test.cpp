#include <cmath>
#include <numeric>

#include "base/binary.h"
#include "data/image/npy.h"
#include "graph/cuts.h"
#include "models/catalog.h"
#include "support/patches.h"
#include "weights/safetensors.h"

namespace residua::testing {
namespace {

using nlohmann::json;
using ::testing::FloatNear;
using ::testing::Not;
using ::testing::Pointwise;

class FineTuning : public PatchesTest {
 protected:
  FineTuning() { result_of(training(colours, "--epochs 3 --out base")); }

  [[nodiscard]] std::vector<float> tensor_of(const std::string& run,
                                             const std::string& name) const {
    return SafetensorsFile::read(scratch.path() / run / "model.safetensors").values(name);
  }
};

TEST_F(FineTuning, AFittedHeadIsGoodBeforeAnyStep) {
  const std::string still = "--weights base --new-head --steps 1 --lr 0 --no-save";
  EXPECT_GT(result_of(training(kinds, still))["val_top1"], 0.95);
  EXPECT_GT(result_of(training(colours, still))["metrics"]["macro_f1"], 0.95);
  EXPECT_GT(result_of(training(grams, still))["metrics"]["r2"], 0.8);
  EXPECT_LT(result_of(training(grams, still + " --head-init random"))["metrics"]["r2"], 0.5);
  EXPECT_THAT(run(training(kinds, still + " --batch-size 60")).out,
              HasSubstr("fitted to 96 images"));
  expect_error(training(colours, "--weights base --head-init fit"), 2, "Add --new-head");
}

TEST_F(FineTuning, ALongRunStartsFromASofterHeadUnlessOnlyTheHeadLearns) {
  const auto head_size = [&](const std::string& flags) {
    fs::remove_all(scratch.path() / "run");
    result_of(training(kinds, "--weights base --lr 0 --out run " + flags));
    const std::vector<float> weight = tensor_of("run", "fc.weight");
    return std::sqrt(std::inner_product(weight.begin(), weight.end(), weight.begin(), 0.0));
  };
  // The target ends each run at its first validation.
  const std::string long_run = "--steps 300 --target-accuracy 0.01";
  EXPECT_LT(head_size(long_run), head_size("--steps 1") / 2);
  EXPECT_EQ(head_size(long_run + " --freeze body"), head_size("--steps 1 --freeze body"));
}

TEST_F(FineTuning, TheRecipeAveragesTheWeightsUnlessItsRunBeganWithout) {
  const std::string recipe = std::string("train --config fine-tune --weights base") + kinds;
  result_of(recipe + " --steps 1 --out averaged");
  EXPECT_THAT(scratch.read("averaged/config.yaml"), HasSubstr("\nema: 0.999\n"));
  result_of(recipe + " --steps 1 --folds 2 --out folds");
  EXPECT_THAT(scratch.read("folds/fold-2/config.yaml"), HasSubstr("\nema: 0.999\n"));
  result_of(recipe + " --steps 1 --ema 0 --out plain");
  result_of(recipe + " --steps 2 --extend --out plain");
  EXPECT_THAT(scratch.read("plain/config.yaml"), HasSubstr("\nema: 0\n"));
  expect_error(recipe + " --steps 2 --ema 0.999 --out plain", 2, "ema is 0");
}

TEST_F(FineTuning, FrozenFeaturesAreComputedOnceAndChangeNothing) {
  for (const std::string layer : {"layer2", "body"}) {
    const std::string command = training(
        kinds, "--weights base --epochs 2 --sampling balanced --ema auto --freeze " + layer);
    EXPECT_THAT(run(command + " --out kept").out, HasSubstr("computed once"));
    EXPECT_THAT(run(command + " --ram-cache 0 --out plain").out, Not(HasSubstr("computed once")));
    step_by_step(command + " --out parts", "train --out parts");
    EXPECT_EQ(weights_of("parts"), weights_of("kept"));
    // Layers that never train get other kernels, which round differently.
    for (const char* name :
         {"fc.weight", "layer3.0.conv1.weight", "conv1.weight", "layer3.0.bn1.running_var"}) {
      const std::vector<float> plain = tensor_of("plain", name);
      EXPECT_THAT(tensor_of("kept", name),
                  Pointwise(FloatNear(1e-3F * std::ranges::max(plain)), plain))
          << name;
    }
    EXPECT_THAT(run(command + " --flip horizontal --no-save").out, Not(HasSubstr("computed once")));
    for (const char* folder : {"kept", "plain", "parts"}) fs::remove_all(scratch.path() / folder);
  }
}

TEST_F(FineTuning, AFrozenStemIsAdaptedToOtherBands) {
  const std::string out =
      run(training(kinds, "--weights base --bands 1,3 --freeze layer2 --epochs 1 --out run")).out;
  EXPECT_THAT(out, HasSubstr("computed once"));
  EXPECT_EQ(tensor_of("run", "conv1.weight").size(), 16 * 2 * 3 * 3);
  EXPECT_GT(result_of(std::string("eval --weights run") + kinds)["val_top1"], 0.9);
}

TEST_F(FineTuning, FrozenFeaturesSkipDamagedImages) {
  for (const char* file : {"images/5.png", "images/100.png"}) scratch.write(file, "junk");
  const std::string command = training(kinds, "--weights base --epochs 1 --freeze body --no-save");
  const json result = result_of(command + " --max-bad-images 1");
  EXPECT_EQ(result["skipped_images"], 2);
  EXPECT_EQ(result["val_images"], 31);
  EXPECT_EQ(run(command + " --max-bad-images 0").exit_code, 3);
}

TEST_F(FineTuning, TheRecipeKeepsItsBatchAndTakesItsModelsWeights) {
  const json result =
      result_of(std::string("train --config fine-tune --weights base --steps 1 --out run") + kinds);
  EXPECT_EQ(result["batch_size"], 32);
  expect_error(std::string("train --config fine-tune --model resnet20") + kinds, 2,
               "no weights for it");
  const ProgramRun offline =
      run(std::string("train --config fine-tune --model ConvNeXt-Atto") + kinds,
          "HF_HUB_OFFLINE=1 HF_HOME=none");
  EXPECT_THAT(offline.err, HasSubstr("timm/convnext_atto.d2_in1k"));
}

TEST_F(FineTuning, AdamsRateFollowsTheFiltersSizeAndTheRunsLength) {
  const SafetensorsFile base = SafetensorsFile::read(scratch.path() / "base/model.safetensors");
  std::vector<NamedTensor> larger;
  for (const auto& [name, entry] : base.entries()) {
    larger.push_back({name, entry.dimensions, base.values(name)});
    for (float& value : larger.back().values) value *= entry.dimensions.size() == 4 ? 10.0F : 1.0F;
  }
  write_safetensors(scratch.path() / "larger", larger, base.metadata());
  const auto rate = [&](const std::string& flags) {
    fs::remove_all(scratch.path() / "run");
    EXPECT_EQ(
        run(training(colours, "--optimizer adamw --time-limit 0 --out run " + flags)).exit_code,
        75);
    const std::string config = scratch.read("run/config.yaml");
    return std::stod(config.substr(config.find("\nlr: ") + 5));
  };
  const double usual = rate("--weights base --steps 300");
  EXPECT_NEAR(rate("--weights larger --steps 3000") / usual, 10, 0.01);
  EXPECT_NEAR(rate("--weights base --steps 75") / usual, 0.5, 0.03);
}

TEST_F(FineTuning, EmbeddingsAreWhatTheHeadTakes) {
  scratch.write("images/1.png", "junk");
  const json predicted = result_of(
      "predict --weights base --logits --embeddings e.npy --batch-size 2 --max-bad-images 1 "
      "images/0.png images/1.png images/2.png images/3.png")["predictions"];
  const std::string file = scratch.read("e.npy");
  const NpyHeader header = parse_npy_header(file, std::ssize(file));
  ASSERT_THAT(header.shape, ElementsAre(3, 64));
  const auto features = values_in<std::vector<float>>(file.substr(header.data_offset));
  const std::vector<float> weight = tensor_of("base", "fc.weight");
  for (std::size_t row = 0; row < 3; ++row) {
    const float logit = std::inner_product(weight.begin(), weight.begin() + 64, &features[64 * row],
                                           tensor_of("base", "fc.bias")[0]);
    EXPECT_NEAR(predicted[row]["logits"][0], logit, 1e-4);
  }
}

TEST_F(FineTuning, SaliencyLiesOnThePatchOfItsLabel) {
  // The red patch is at the top and the blue one at the bottom, and the map adds green where it is
  // high.
  const json predicted =
      result_of("predict --weights base --saliency maps images/3.png")["predictions"][0];
  ASSERT_EQ(predicted["saliency"].size(), 2);
  for (std::size_t i = 0; i < 2; ++i) {
    const Image picture =
        decode_image(as_byte_view(scratch.read(predicted["saliency"][i].get<std::string>())));
    Index top_over_bottom = 0;
    for (Index y = 0; y < picture.height; ++y) {
      for (Index x = 0; x < picture.width; ++x)
        top_over_bottom += (2 * y < picture.height ? 1 : -1) * Index{picture.at(y, x)[1]};
    }
    const Index sign = predicted["top"][i]["label"] == "red" ? 1 : -1;
    EXPECT_GT(sign * top_over_bottom, 5 * picture.height * picture.width) << predicted["top"][i];
  }
  expect_error("predict --weights base --image-size 4 --saliency maps images/3.png", 2,
               "has one pixel");
  expect_error("predict --weights base --saliency images images", 2, "is also read");
}

TEST(Cuts, EveryModelHasALinearHeadThatAFrozenBodyLeadsTo) {
  for (const Model& model : built_in_models()) {
    Network network(model.architecture, {1, model.image_size, model.image_size, 3}, 7);
    EXPECT_FALSE(last_frozen_cut(network)) << model.name;
    const std::optional<LinearHead> head = linear_head_of(network);
    ASSERT_TRUE(head) << model.name;
    EXPECT_EQ(network.up_to(head.value().features).output().elements() * 7,
              network.variables()[head.value().weight].shape.elements())
        << model.name;
    EXPECT_TRUE(!model.timm || last_pooling_of(network)) << model.name;
    network.freeze_through("body");
    const Network trained = network.after(last_frozen_cut(network).value());
    EXPECT_EQ(trained.head_weights(), network.head_weights()) << model.name;
    EXPECT_TRUE(!model.timm || trained.nodes().size() == 3) << model.name;
  }
}

}  // namespace
}  // namespace residua::testing
