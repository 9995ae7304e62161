#include "models/resnet.h"

#include <cmath>
#include <string>
#include <vector>

namespace residua {
namespace {

enum class Shortcut { projection, zero_padding };

/// What all blocks of a network have in common.
struct Style {
  Block block;
  Version version;
  Shortcut shortcut;
  Init init;
  int groups = 1;
  int group_width = 64;
  /// What the last batch norm of a residual branch starts by multiplying with.
  double branch_scale = 1;
};

struct Stage {
  int width;
  int blocks;
  int stride;
};

std::vector<ConvOptions> branch_convolutions(const Style& style, int width, int stride) {
  const Init init = style.init;
  if (style.block == Block::basic) {
    return {{.channels = width, .kernel = 3, .stride = stride, .init = init},
            {.channels = width, .kernel = 3, .init = init}};
  }
  const int inner = width * style.group_width / 64 * style.groups;
  const int early_stride = style.version == Version::v1 ? stride : 1;
  return {{.channels = inner, .kernel = 1, .stride = early_stride, .init = init},
          {.channels = inner,
           .kernel = 3,
           .stride = stride / early_stride,
           .groups = style.groups,
           .init = init},
          {.channels = 4 * width, .kernel = 1, .init = init}};
}

Value project(Value x, const std::string& block, int channels, int stride) {
  return conv(x, block + ".downsample.0", {.channels = channels, .kernel = 1, .stride = stride});
}

Value residual_block(Value x, const std::string& name, const Style& style, int width, int stride) {
  Value branch = x;
  int number = 0;
  const std::vector<ConvOptions> convolutions = branch_convolutions(style, width, stride);
  for (const ConvOptions& options : convolutions) {
    if (++number > 1) branch = relu(branch);
    branch = conv(branch, name + ".conv" + std::to_string(number), options);
    branch =
        batch_norm(branch, name + ".bn" + std::to_string(number),
                   {.initial_scale = &options == &convolutions.back() ? style.branch_scale : 1});
  }
  if (stride > 1 || x.channels() != branch.channels()) {
    x = style.shortcut == Shortcut::projection
            ? batch_norm(project(x, name, branch.channels(), stride), name + ".downsample.1")
            : subsample(x, stride, branch.channels());
  }
  return relu(add(branch, x));
}

Value preactivation_block(Value x, const std::string& name, const Style& style, int width,
                          int stride) {
  const Value activated = relu(batch_norm(x, name + ".bn1"));
  Value branch = activated;
  int number = 0;
  for (const ConvOptions& options : branch_convolutions(style, width, stride)) {
    if (++number > 1) branch = relu(batch_norm(branch, name + ".bn" + std::to_string(number)));
    branch = conv(branch, name + ".conv" + std::to_string(number), options);
  }
  if (stride > 1 || x.channels() != branch.channels()) {
    x = style.shortcut == Shortcut::projection ? project(activated, name, branch.channels(), stride)
                                               : subsample(x, stride, branch.channels());
  }
  return add(branch, x);
}

Value stage(Value x, const std::string& name, const Style& style, const Stage& shape) {
  const auto block = style.version == Version::v2 ? preactivation_block : residual_block;
  for (int i = 0; i < shape.blocks; ++i) {
    x = block(x, name + "." + std::to_string(i), style, shape.width, i == 0 ? shape.stride : 1);
  }
  return x;
}

Value head(Value x, Version version, const LinearOptions& classifier) {
  if (version == Version::v2) x = relu(batch_norm(x, "norm"));
  return linear(global_average_pool(x), "fc", classifier);
}

}  // namespace

Value ResNet::operator()(Value images, int classes) const {
  const Style style{block, version, Shortcut::projection, Init::he_fan_out, groups, group_width};
  Value x = conv(images, "conv1", {.channels = 64, .kernel = 7, .stride = 2});
  x = relu(batch_norm(x, "bn1"));
  x = max_pool(x, {.kernel = 3, .stride = 2, .padding = 1});
  x = stage(x, "layer1", style, {.width = 64, .blocks = depth[0], .stride = 1});
  x = stage(x, "layer2", style, {.width = 128, .blocks = depth[1], .stride = 2});
  x = stage(x, "layer3", style, {.width = 256, .blocks = depth[2], .stride = 2});
  x = stage(x, "layer4", style, {.width = 512, .blocks = depth[3], .stride = 2});
  return head(x, version, {.outputs = classes});
}

Value CifarResNet::operator()(Value images, int classes) const {
  Style style{Block::basic, version, Shortcut::zero_padding, Init::he_fan_in};
  // All branches together then add as much variance as one, however deep the network is.
  style.branch_scale = 1 / std::sqrt(3.0 * blocks_per_stage);
  Value x = conv(images, "conv1", {.channels = 16, .kernel = 3, .init = style.init});
  x = relu(batch_norm(x, "bn1"));
  x = stage(x, "layer1", style, {.width = 16, .blocks = blocks_per_stage, .stride = 1});
  x = stage(x, "layer2", style, {.width = 32, .blocks = blocks_per_stage, .stride = 2});
  x = stage(x, "layer3", style, {.width = 64, .blocks = blocks_per_stage, .stride = 2});
  return head(x, version, {.outputs = classes, .init = style.init});
}

}  // namespace residua
