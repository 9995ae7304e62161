// ConvNeXt: Liu et al. 2022, with timm's smaller sizes.
#include <fmt/format.h>

#include <array>
#include <numeric>

#include "graph/network.h"
#include "models/catalog.h"

namespace residua {
namespace {

void draw_as_convnext(Variable& variable) {
  if (variable.kind == Variable::Kind::norm) return;
  const bool is_bias = variable.kind == Variable::Kind::bias;
  variable.draw = is_bias ? Variable::Draw::constant : Variable::Draw::normal;
  variable.magnitude = is_bias ? 0 : 0.02;
}

struct ConvNeXt {
  /// The first stage has this many channels, and each later one twice as many.
  int width;
  std::array<int, 4> depth;
  /// timm stores the blocks' two matrices as 1x1 filters in the small sizes.
  bool stores_filters;

  Value operator()(Value x, int classes) const {
    const int blocks = std::accumulate(depth.begin(), depth.end(), 0);
    int number = 0;
    x = layer_norm(patchify(x, "stem.0", width, 4), "stem.1");
    for (int stage = 0; stage < 4; ++stage) {
      const std::string name = fmt::format("stages.{}", stage);
      if (stage > 0)
        x = patchify(layer_norm(x, name + ".downsample.0"), name + ".downsample.1", width << stage,
                     2);
      for (int i = 0; i < depth.at(stage); ++i) {
        const double rate = x.network().drop_path_rate() * number++ / (blocks - 1);
        x = add(stochastic_depth(branch(x, fmt::format("{}.blocks.{}", name, i)), rate), x);
      }
    }
    x = layer_norm(global_average_pool(x), "head.norm");
    x = linear(dropout(x, x.network().dropout_rate()), "head.fc", {.outputs = classes});
    x.network().set_initializer(draw_as_convnext);
    return x;
  }

  static Value patchify(Value x, const std::string& name, int channels, int side) {
    return conv(x, name,
                {.channels = channels, .kernel = side, .stride = side, .padding = 0, .bias = true});
  }

  [[nodiscard]] Value branch(Value x, const std::string& name) const {
    const int channels = x.channels();
    x = conv(x, name + ".conv_dw",
             {.channels = channels, .kernel = 7, .groups = channels, .bias = true});
    x = gelu(mix(layer_norm(x, name + ".norm"), name + ".mlp.fc1", 4 * channels));
    return layer_scale(mix(x, name + ".mlp.fc2", channels), name + ".gamma", 1e-6);
  }

  [[nodiscard]] Value mix(Value x, const std::string& name, int channels) const {
    return stores_filters ? conv(x, name, {.channels = channels, .kernel = 1, .bias = true})
                          : pointwise_linear(x, name, {.outputs = channels});
  }
};

}  // namespace

Family convnexts() {
  const auto row = [](const char* name, ConvNeXt network, double crop_ratio) {
    return Model{.name = name, .architecture = network, .timm = TimmInput{crop_ratio}};
  };
  return {"ConvNeXt",
          "convnext_tiny",
          {row("convnext_atto", {40, {2, 2, 6, 2}, true}, 0.875),
           row("convnext_femto", {48, {2, 2, 6, 2}, true}, 0.875),
           row("convnext_pico", {64, {2, 2, 6, 2}, true}, 0.875),
           row("convnext_nano", {80, {2, 2, 8, 2}, true}, 0.95),
           row("convnext_tiny", {96, {3, 3, 9, 3}, false}, 0.95),
           row("convnext_small", {96, {3, 3, 27, 3}, false}, 0.95),
           row("convnext_base", {128, {3, 3, 27, 3}, false}, 0.875)},
          TensorLandmarks{
              "stages.0.blocks.0.conv_dw.weight", {"stem.0.weight"}, "head.fc", "head.norm"}};
}

}  // namespace residua
