#include "models/borrowed.h"

#include <fmt/format.h>

#include <cmath>

#include "models/resnet.h"

namespace residua {
namespace {

using Draw = Variable::Draw;
using Kind = Variable::Kind;
using Depth = std::array<int, 4>;

/// The deviation of a standard normal that is cut at 2.
constexpr double truncated_deviation = 0.87962566;

double inputs_of(const Variable& weight) {
  return static_cast<double>(weight.shape.h * weight.shape.w * weight.shape.c);
}

void draw_as(Variable& variable, Kind kind, Draw draw, double magnitude) {
  if (variable.kind != kind) return;
  variable.draw = draw;
  variable.magnitude = magnitude;
}

/// TensorFlow's variance scaling by fan-in for filters, and zero biases.
void draw_by_fan_in(Variable& variable, double variance) {
  draw_as(variable, Kind::filter, Draw::truncated_normal,
          std::sqrt(variance / inputs_of(variable)) / truncated_deviation);
  draw_as(variable, Kind::bias, Draw::constant, 0);
}

void draw_as_tf_cnn(Variable& variable) {
  draw_by_fan_in(variable, 1);
  const double gain = layer_of(variable) == "fc" ? 1 : 2;
  draw_as(variable, Kind::matrix, Draw::truncated_normal, std::sqrt(gain / inputs_of(variable)));
}

void draw_as_official(Variable& variable) {
  draw_by_fan_in(variable, 1);
  draw_as(variable, Kind::matrix, Draw::uniform,
          std::sqrt(6 / (inputs_of(variable) + static_cast<double>(variable.shape.n))));
}

void draw_as_keras(Variable& variable) {
  draw_by_fan_in(variable, 2);
  draw_as(variable, Kind::matrix, Draw::normal, 0.01);
}

Value tf_cnn_head(Value x, int classes) {
  x = linear(x, "fc", {.outputs = classes});
  x.network().redraw(draw_as_tf_cnn);
  return x;
}

/// Simonyan and Zisserman 2015, Table 1.
struct Vgg {
  std::array<int, 5> convolutions;

  Value operator()(Value x, int classes) const {
    for (int group = 0; group < 5; ++group) {
      for (int i = 1; i <= convolutions.at(group); ++i) {
        x = relu(conv(x, fmt::format("conv{}_{}", group + 1, i),
                      {.channels = std::min(64 << group, 512), .bias = true}));
      }
      x = max_pool(x, {.kernel = 2, .stride = 2});
    }
    for (const char* name : {"fc6", "fc7"})
      x = dropout(relu(linear(x, name, {.outputs = 4096})), 0.5);
    return tf_cnn_head(x, classes);
  }
};

/// It computes so little that it times all else.
Value trivial(Value x, int classes) {
  x = relu(linear(x, "fc1", {.outputs = 1}));
  x = relu(linear(x, "fc2", {.outputs = 4096}));
  return tf_cnn_head(x, classes);
}

void add_tf_cnn_benchmarks(std::vector<Model>& models) {
  const Conventions imagenet{
      .redraw = draw_as_tf_cnn,
      .pool_padding = same_padding,
      .trunk_norm = {.epsilon = 1e-3, .momentum = 0.001, .learn_scale = false},
      .v2_strides_early = true,
      .damp_branches = false};
  const auto add = [&](const std::string& name, Depth depth, Version version) {
    models.push_back({name,
                      ResNet{.block = Block::bottleneck,
                             .depth = depth,
                             .version = version,
                             .conventions = imagenet},
                      224, 1001});
  };
  add("tf_resnet50", {3, 4, 6, 3}, Version::v1_5);
  for (const auto& [layers, depth] :
       {std::pair(50, Depth{3, 4, 6, 3}), {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}}) {
    add(fmt::format("tf_resnet{}_v1", layers), depth, Version::v1);
    add(fmt::format("tf_resnet{}_v2", layers), depth, Version::v2);
  }
  Conventions cifar = imagenet;
  cifar.padding = same_padding;
  for (const int blocks : {3, 5, 7, 9, 18}) {
    const std::string name = fmt::format("tf_resnet{}", 6 * blocks + 2);
    cifar.stem_relu = false;
    models.push_back({name, CifarResNet{blocks, Version::v1_5, cifar}, 32, 11});
    cifar.stem_relu = true;
    models.push_back({name + "_v2", CifarResNet{blocks, Version::v2, cifar}, 32, 11});
  }
  models.push_back({"vgg11", Vgg{{1, 1, 2, 2, 2}}, 224, 1001});
  models.push_back({"vgg16", Vgg{{2, 2, 3, 3, 3}}, 224, 1001});
  models.push_back({"vgg19", Vgg{{2, 2, 4, 4, 4}}, 224, 1001});
  models.push_back({"trivial", trivial, 227, 1001});
}

void add_official(std::vector<Model>& models) {
  constexpr BatchNormOptions norm{.momentum = 0.003};
  for (const auto& [layers, depth] : {std::pair(18, Depth{2, 2, 2, 2}),
                                      {34, {3, 4, 6, 3}},
                                      {50, {3, 4, 6, 3}},
                                      {101, {3, 4, 23, 3}},
                                      {152, {3, 8, 36, 3}},
                                      {200, {3, 24, 36, 3}}}) {
    for (const bool v2 : {false, true}) {
      const ResNet resnet{.block = layers < 50 ? Block::basic : Block::bottleneck,
                          .depth = depth,
                          .version = v2 ? Version::v2 : Version::v1_5,
                          .conventions = {.redraw = draw_as_official,
                                          .pool_padding = same_padding,
                                          .norm = norm,
                                          .trunk_norm = norm,
                                          .always_project = true,
                                          .stem_norm = !v2,
                                          .stem_relu = !v2}};
      models.push_back(
          {fmt::format("official_resnet{}{}", layers, v2 ? "_v2" : ""), resnet, 224, 1001});
    }
  }
}

}  // namespace

std::vector<Model> borrowed_models() {
  std::vector<Model> models;
  add_tf_cnn_benchmarks(models);
  add_official(models);
  models.push_back({"keras_resnet50", ResNet{.block = Block::bottleneck,
                                             .depth = {3, 4, 6, 3},
                                             .conventions = {.redraw = draw_as_keras,
                                                             .pool_padding = same_padding,
                                                             .padding = same_padding}}});
  for (const int blocks : {3, 5, 7, 9, 18}) {
    models.push_back({fmt::format("kfac_resnet{}", 6 * blocks + 2),
                      CifarResNet{blocks, Version::v1_5, {.damp_branches = false}}, 32, 10});
  }
  return models;
}

}  // namespace residua
