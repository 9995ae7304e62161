#include "models/catalog.h"

#include <set>

#include "engine/programs.h"
#include "graph/describe.h"
#include "support/helpers.h"

namespace residua::testing {
namespace {

Network standard(std::string_view name) {
  const Model& model = model_named(name);
  return {model.architecture, {1, model.image_size, model.image_size, 3}, model.classes};
}

double gigaflops(std::string_view name, Pass pass) {
  return flops_of(build_graphs(standard(name), {{pass}})[0]) / 1e9;
}

TEST(Models, HaveThePublishedParameterCounts) {
  const std::map<std::string, Index> counts{
      {"resnet18", 11689512},      {"resnet34", 21797672},       {"resnet50", 25557032},
      {"resnet101", 44549160},     {"resnet152", 60192808},      {"resnext50", 25028904},
      {"wide_resnet50", 68883240}, {"resnet50_v1", 25557032},    {"resnet20", 269722},
      {"resnet32", 464154},        {"resnet44", 658586},         {"resnet56", 853018},
      {"resnet110", 1727962},      {"vgg11", 132863336 + 4097},  {"vgg16", 138357544 + 4097},
      {"vgg19", 143667240 + 4097}, {"keras_resnet50", 25557032}, {"inception3", 23819401},
      {"inception4", 42649769},    {"googlenet", 6999577},       {"alexnet", 61842345}};
  for (const auto& [name, count] : counts)
    EXPECT_EQ(standard(name).parameter_count(), count) << name;
}

TEST(Models, DoThePublishedArithmetic) {
  EXPECT_NEAR(gigaflops("resnet50", Pass::inference) / 2, 4.089, 0.001);
  EXPECT_NEAR(gigaflops("resnet50_v1", Pass::inference) / 2, 3.858, 0.001);
  EXPECT_NEAR(gigaflops("resnet50", Pass::training), 24.3, 0.01);
}

TEST(Models, AllCompileAtOddSizes) {
  for (const Model& model : built_in_models()) {
    // These have windows without padding, so they need larger images.
    const std::map<std::string, Index> least_sides{
        {"vgg", 32}, {"convnext", 32}, {"densenet", 29}, {"alexnet", 67}, {"inception", 75}};
    Index side = 1;
    for (const auto& [prefix, least] : least_sides)
      side = model.name.starts_with(prefix) ? least : side;
    for (const Shape image : {Shape{1, side, side, 1}, Shape{1, side + 36, side + 50, 3}}) {
      const Network network(model.architecture, image, 7);
      EXPECT_EQ(
          build_graphs(network, {{Pass::training, Pass::inference}, Precision::fp32, 2}).size(),
          2U);
      EXPECT_EQ(network.classes(), 7) << model.name;
    }
  }
}

TEST(Models, TensorFlowsPadAfterAndNotBefore) {
  const auto strided_pads = [](const char* name) {
    std::set<std::array<Index, 3>> pads;
    const Network network = standard(name);
    for (const Node& node : network.nodes()) {
      Axis axis;
      if (const auto* conv = std::get_if<layer::Conv>(&node.layer)) axis = conv->window.vertical;
      if (const auto* pool = std::get_if<layer::MaxPool>(&node.layer)) axis = pool->window.vertical;
      if (axis.stride == 2 && axis.kernel == 3)
        pads.insert(
            {std::holds_alternative<layer::MaxPool>(node.layer), axis.pad_before, axis.pad_after});
    }
    return pads;
  };
  using Pads = std::set<std::array<Index, 3>>;
  EXPECT_EQ(strided_pads("resnet50"), (Pads{{0, 1, 1}, {1, 1, 1}}));
  EXPECT_EQ(strided_pads("tf_resnet50"), (Pads{{0, 1, 1}, {1, 0, 1}}));
  EXPECT_EQ(strided_pads("tf_resnet50_v2"), (Pads{{1, 0, 1}}));
  EXPECT_EQ(strided_pads("keras_resnet50"), (Pads{{0, 0, 1}, {1, 0, 1}}));
  EXPECT_EQ(strided_pads("tf_resnet20"), (Pads{{0, 0, 1}}));
}

TEST(Models, DropRatesRiseWithDepthAsTimmsDo) {
  const auto rates_in = [](const char* name) {
    const Network network(model_named(name).architecture, {1, 64, 64, 3}, 5, {0.5, 0.2});
    std::vector<double> rates;
    for (const Node& node : network.nodes()) {
      if (const auto* dropout = std::get_if<layer::Dropout>(&node.layer))
        rates.push_back(dropout->rate);
    }
    EXPECT_EQ(rates.back(), 0.5) << name;
    return std::pair(rates.front(), rates.end()[-2]);
  };
  EXPECT_EQ(rates_in("resnet50d"), std::pair(0.2 / 15, 0.2 * 15 / 15));
  EXPECT_EQ(rates_in("convnext_atto"), std::pair(0.2 / 11, 0.2 * 11 / 11));
  EXPECT_EQ(rates_in("efficientnet_b0"), std::pair(0.2 * 2 / 16, 0.2 * 14 / 16));
}

TEST(Models, AreFoundByAliasOrSuggested) {
  EXPECT_EQ(model_named("ResNet50-v1.5").name, "resnet50");
  const auto refusal_of = [](const char* name) {
    return error_from(ErrorKind::usage, [&] { std::ignore = model_named(name); });
  };
  EXPECT_THAT(refusal_of("resnte18"), HasSubstr("Did you mean resnet18? Run residua models"));
  EXPECT_THAT(refusal_of("resnet50.a1_in1k"), HasSubstr("Did you mean resnet50?"));
  EXPECT_THAT(refusal_of("mobilenet_v3_large"),
              HasSubstr("Did you mean mobilenetv3_large_075 or mobilenetv3_large_100?"));
}

TEST(Models, OfferTheirStagesToFreeze) {
  Network network(model_named("densenet121").architecture, {1, 32, 32, 3}, 10);
  EXPECT_THAT(error_from(ErrorKind::usage, [&] { network.freeze_through("denseblock2"); }),
              HasSubstr("features.denseblock2"));
}

}  // namespace
}  // namespace residua::testing
