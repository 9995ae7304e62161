// The networks of the tools that Residua replaces (src/compat/), but for those of inception.cpp.
// Each copies its original's padding, batch-norm settings and weight initialization.
#include <fmt/format.h>

#include <cmath>

#include "models/catalog.h"
#include "models/resnet.h"
#include "models/tf_cnn.h"

namespace residua {
namespace {

using Draw = Variable::Draw;
using Kind = Variable::Kind;

/// This is the standard deviation of a standard normal that is cut at 2.
constexpr double truncated_deviation = 0.87962566;

/// Sets a variable's initial distribution, if the variable is of this kind.
void draw_as(Variable& variable, Kind kind, Draw draw, double magnitude) {
  if (variable.kind != kind) return;
  variable.draw = draw;
  variable.magnitude = magnitude;
}

/// Initializes filters as TensorFlow's variance scaling by fan-in does, and biases to zero.
void draw_by_fan_in(Variable& variable, double variance) {
  draw_as(variable, Kind::filter, Draw::truncated_normal,
          std::sqrt(variance / variable.fan_in()) / truncated_deviation);
  draw_as(variable, Kind::bias, Draw::constant, 0);
}

void draw_as_tf_cnn(Variable& variable) {
  draw_by_fan_in(variable, 1);
  const double gain = layer_of(variable) == "fc" ? 1 : 2;
  draw_as(variable, Kind::matrix, Draw::truncated_normal, std::sqrt(gain / variable.fan_in()));
}

void draw_as_official(Variable& variable) {
  draw_by_fan_in(variable, 1);
  draw_as(variable, Kind::matrix, Draw::uniform,
          std::sqrt(6 / (variable.fan_in() + static_cast<double>(variable.shape.n))));
}

void draw_as_keras(Variable& variable) {
  draw_by_fan_in(variable, 2);
  draw_as(variable, Kind::matrix, Draw::normal, 0.01);
}

Value two_wide_layers(Value x, int classes) {
  for (const char* name : {"fc6", "fc7"})
    x = dropout(relu(linear(x, name, {.outputs = 4096})), 0.5);
  return tf_cnn_head(x, classes);
}

/// Krizhevsky 2014, without local response norm.
Value alexnet(Value x, int classes) {
  constexpr PoolOptions pool{.kernel = 3, .stride = 2};
  x = relu(
      conv(x, "conv1", {.channels = 64, .kernel = 11, .stride = 4, .padding = 0, .bias = true}));
  x = relu(conv(max_pool(x, pool), "conv2", {.channels = 192, .kernel = 5, .bias = true}));
  x = relu(conv(max_pool(x, pool), "conv3", {.channels = 384, .bias = true}));
  x = relu(conv(x, "conv4", {.channels = 384, .bias = true}));
  x = relu(conv(x, "conv5", {.channels = 256, .bias = true}));
  return two_wide_layers(max_pool(x, pool), classes);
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
    return two_wide_layers(x, classes);
  }
};

/// This model of tf_cnn_benchmarks does almost no arithmetic, so timing it measures the overhead of
/// a step.
Value trivial(Value x, int classes) {
  x = relu(linear(x, "fc1", {.outputs = 1}));
  x = relu(linear(x, "fc2", {.outputs = 4096}));
  return tf_cnn_head(x, classes);
}

void add_tf_cnn_benchmarks(std::vector<Model>& models) {
  const Conventions imagenet{.initializer = draw_as_tf_cnn,
                             .pool_padding = same_padding,
                             .trunk_norm = tf_cnn_norm,
                             .v2_strides_early = true,
                             .damp_branches = false};
  models.push_back({"tf_resnet50", imagenet_resnet(50, Version::v1_5, imagenet), 224, 1001});
  for (const int layers : {50, 101, 152}) {
    const std::string name = fmt::format("tf_resnet{}", layers);
    models.push_back({name + "_v1", imagenet_resnet(layers, Version::v1, imagenet), 224, 1001});
    models.push_back({name + "_v2", imagenet_resnet(layers, Version::v2, imagenet), 224, 1001});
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
  models.push_back({"alexnet", alexnet, 227, 1001});
  models.push_back({"trivial", trivial, 227, 1001});
}

void add_official(std::vector<Model>& models) {
  constexpr BatchNormOptions norm{.momentum = 0.003};
  const Conventions v1_5{.initializer = draw_as_official,
                         .pool_padding = same_padding,
                         .norm = norm,
                         .trunk_norm = norm,
                         .always_project = true};
  Conventions v2 = v1_5;
  v2.stem_norm = v2.stem_relu = false;
  for (const int layers : {18, 34, 50, 101, 152, 200}) {
    const std::string name = fmt::format("official_resnet{}", layers);
    models.push_back({name, imagenet_resnet(layers, Version::v1_5, v1_5), 224, 1001});
    models.push_back({name + "_v2", imagenet_resnet(layers, Version::v2, v2), 224, 1001});
  }
}

}  // namespace

Value tf_cnn_head(Value x, int classes) {
  x = linear(x, "fc", {.outputs = classes});
  x.network().set_initializer(draw_as_tf_cnn);
  return x;
}

Family replaced_tools_models() {
  std::vector<Model> models;
  add_tf_cnn_benchmarks(models);
  add_official(models);
  const Conventions keras{
      .initializer = draw_as_keras, .pool_padding = same_padding, .padding = same_padding};
  models.push_back({"keras_resnet50", imagenet_resnet(50, Version::v1_5, keras)});
  for (const int blocks : {3, 5, 7, 9, 18}) {
    models.push_back({fmt::format("kfac_resnet{}", 6 * blocks + 2),
                      CifarResNet{blocks, Version::v1_5, {.damp_branches = false}}, 32, 10});
  }
  return {"replaced tools", "vgg16", models};
}

}  // namespace residua
