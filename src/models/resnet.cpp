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
  Conventions conventions;
  int groups = 1;
  int group_width = 64;
  /// What the last batch norm of a residual branch starts by multiplying with.
  double branch_scale = 1;
};

/// `fresh` blocks open a stage.
struct Place {
  int width;
  int stride;
  bool fresh;
};

struct Stage {
  int width;
  int blocks;
  int stride;
};

std::vector<ConvOptions> branch_convolutions(const Style& style, int width, int stride) {
  const Init init = style.init;
  const int padding = style.conventions.padding;
  if (style.block == Block::basic) {
    return {{.channels = width, .kernel = 3, .stride = stride, .padding = padding, .init = init},
            {.channels = width, .kernel = 3, .padding = padding, .init = init}};
  }
  const int inner = width * style.group_width / 64 * style.groups;
  const bool early = style.version == Version::v1 ||
                     (style.version == Version::v2 && style.conventions.v2_strides_early);
  const int early_stride = early ? stride : 1;
  return {{.channels = inner, .kernel = 1, .stride = early_stride, .init = init},
          {.channels = inner,
           .kernel = 3,
           .stride = stride / early_stride,
           .padding = padding,
           .groups = style.groups,
           .init = init},
          {.channels = 4 * width, .kernel = 1, .init = init}};
}

Value project(Value x, const std::string& block, int channels, int stride) {
  return conv(x, block + ".downsample.0", {.channels = channels, .kernel = 1, .stride = stride});
}

bool needs_shortcut(Value x, Value branch, const Style& style, const Place& place) {
  return place.stride > 1 || x.channels() != branch.channels() ||
         (place.fresh && style.conventions.always_project);
}

Value residual_block(Value x, const std::string& name, const Style& style, const Place& place) {
  Value branch = x;
  int number = 0;
  const std::vector<ConvOptions> convolutions =
      branch_convolutions(style, place.width, place.stride);
  for (const ConvOptions& options : convolutions) {
    if (++number > 1) branch = relu(branch);
    branch = conv(branch, name + ".conv" + std::to_string(number), options);
    BatchNormOptions norm = style.conventions.norm;
    if (&options == &convolutions.back()) norm.initial_scale = style.branch_scale;
    branch = batch_norm(branch, name + ".bn" + std::to_string(number), norm);
  }
  if (needs_shortcut(x, branch, style, place)) {
    x = style.shortcut == Shortcut::projection
            ? batch_norm(project(x, name, branch.channels(), place.stride), name + ".downsample.1",
                         style.conventions.norm)
            : subsample(x, place.stride, branch.channels());
  }
  return relu(add(branch, x));
}

Value preactivation_block(Value x, const std::string& name, const Style& style,
                          const Place& place) {
  const Value activated = relu(batch_norm(x, name + ".bn1", style.conventions.trunk_norm));
  Value branch = activated;
  int number = 0;
  for (const ConvOptions& options : branch_convolutions(style, place.width, place.stride)) {
    if (++number > 1)
      branch =
          relu(batch_norm(branch, name + ".bn" + std::to_string(number), style.conventions.norm));
    branch = conv(branch, name + ".conv" + std::to_string(number), options);
  }
  if (needs_shortcut(x, branch, style, place)) {
    x = style.shortcut == Shortcut::projection
            ? project(activated, name, branch.channels(), place.stride)
            : subsample(x, place.stride, branch.channels());
  }
  return add(branch, x);
}

Value stage(Value x, const std::string& name, const Style& style, const Stage& shape) {
  const auto block = style.version == Version::v2 ? preactivation_block : residual_block;
  for (int i = 0; i < shape.blocks; ++i) {
    x = block(x, name + "." + std::to_string(i), style,
              {shape.width, i == 0 ? shape.stride : 1, i == 0});
  }
  return x;
}

Value stem(Value images, const Conventions& conventions, const ConvOptions& options) {
  Value x = conv(images, "conv1", options);
  if (conventions.stem_norm) x = batch_norm(x, "bn1", conventions.norm);
  return conventions.stem_relu ? relu(x) : x;
}

Value head(Value x, const Style& style, const LinearOptions& classifier) {
  if (style.version == Version::v2) x = relu(batch_norm(x, "norm", style.conventions.trunk_norm));
  x = linear(global_average_pool(x), "fc", classifier);
  if (style.conventions.redraw != nullptr) x.network().redraw(style.conventions.redraw);
  return x;
}

}  // namespace

Value ResNet::operator()(Value images, int classes) const {
  const Style style{block,       version, Shortcut::projection, Init::he_fan_out,
                    conventions, groups,  group_width};
  Value x = stem(images, conventions, {.channels = 64, .kernel = 7, .stride = 2});
  x = max_pool(x, {.kernel = 3, .stride = 2, .padding = conventions.pool_padding});
  x = stage(x, "layer1", style, {.width = 64, .blocks = depth[0], .stride = 1});
  x = stage(x, "layer2", style, {.width = 128, .blocks = depth[1], .stride = 2});
  x = stage(x, "layer3", style, {.width = 256, .blocks = depth[2], .stride = 2});
  x = stage(x, "layer4", style, {.width = 512, .blocks = depth[3], .stride = 2});
  return head(x, style, {.outputs = classes});
}

Value CifarResNet::operator()(Value images, int classes) const {
  Style style{Block::basic, version, Shortcut::zero_padding, Init::he_fan_in, conventions};
  // All branches together then add as much variance as one, however deep the network is.
  if (conventions.damp_branches) style.branch_scale = 1 / std::sqrt(3.0 * blocks_per_stage);
  Value x = stem(images, conventions, {.channels = 16, .kernel = 3, .init = style.init});
  x = stage(x, "layer1", style, {.width = 16, .blocks = blocks_per_stage, .stride = 1});
  x = stage(x, "layer2", style, {.width = 32, .blocks = blocks_per_stage, .stride = 2});
  x = stage(x, "layer3", style, {.width = 64, .blocks = blocks_per_stage, .stride = 2});
  return head(x, style, {.outputs = classes, .init = style.init});
}

}  // namespace residua
