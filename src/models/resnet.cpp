#include "models/resnet.h"

#include <cmath>
#include <map>
#include <string>
#include <vector>

#include "models/squeeze_excite.h"

namespace residua {
namespace {

enum class Shortcut { projection, pooled_projection, zero_padding };

/// What all blocks of a network have in common.
struct Style {
  Block block;
  Version version;
  Shortcut shortcut;
  Init init;
  Conventions conventions;
  int groups = 1;
  int group_width = 64;
  /// This is the initial scale of the last batch norm in a residual branch.
  double branch_scale = 1;
  bool squeeze_excite = false;
};

struct BlockShape {
  int width;
  int stride;
  bool opens_stage;
  double drop_path_rate;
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

bool needs_shortcut(Value x, Value branch, const Style& style, const BlockShape& shape) {
  return shape.stride > 1 || x.channels() != branch.channels() ||
         (shape.opens_stage && style.conventions.always_project);
}

Value normed_projection(Value x, const std::string& block, const Style& style, int channels,
                        int stride) {
  if (style.shortcut == Shortcut::projection)
    return batch_norm(project(x, block, channels, stride), block + ".downsample.1",
                      style.conventions.norm);
  if (stride > 1) x = average_pool(x, {.kernel = 2, .stride = stride, .padding = same_padding});
  return batch_norm(conv(x, block + ".downsample.1", {.channels = channels, .kernel = 1}),
                    block + ".downsample.2", style.conventions.norm);
}

Value residual_block(Value x, const std::string& name, const Style& style,
                     const BlockShape& shape) {
  Value branch = x;
  int number = 0;
  const std::vector<ConvOptions> convolutions =
      branch_convolutions(style, shape.width, shape.stride);
  for (const ConvOptions& options : convolutions) {
    if (++number > 1) branch = relu(branch);
    branch = conv(branch, name + ".conv" + std::to_string(number), options);
    BatchNormOptions norm = style.conventions.norm;
    if (&options == &convolutions.back()) norm.initial_scale = style.branch_scale;
    branch = batch_norm(branch, name + ".bn" + std::to_string(number), norm);
  }
  if (style.squeeze_excite) {
    const int hidden = std::max(branch.channels() / 16, 8);
    branch = SqueezeExcite{name + ".se.fc1", name + ".se.fc2", hidden}(branch);
  }
  branch = stochastic_depth(branch, shape.drop_path_rate);
  if (needs_shortcut(x, branch, style, shape)) {
    x = style.shortcut == Shortcut::zero_padding
            ? subsample(x, shape.stride, branch.channels())
            : normed_projection(x, name, style, branch.channels(), shape.stride);
  }
  return relu(add(branch, x));
}

Value preactivation_block(Value x, const std::string& name, const Style& style,
                          const BlockShape& shape) {
  const Value activated = relu(batch_norm(x, name + ".bn1", style.conventions.trunk_norm));
  Value branch = activated;
  int number = 0;
  for (const ConvOptions& options : branch_convolutions(style, shape.width, shape.stride)) {
    if (++number > 1)
      branch =
          relu(batch_norm(branch, name + ".bn" + std::to_string(number), style.conventions.norm));
    branch = conv(branch, name + ".conv" + std::to_string(number), options);
  }
  if (needs_shortcut(x, branch, style, shape)) {
    x = style.shortcut == Shortcut::projection
            ? project(activated, name, branch.channels(), shape.stride)
            : subsample(x, shape.stride, branch.channels());
  }
  return add(stochastic_depth(branch, shape.drop_path_rate), x);
}

/// The rate of stochastic depth grows from 0 in the first block to the given one in the last.
Value stages(Value x, const Style& style, const std::vector<Stage>& shapes) {
  const auto block = style.version == Version::v2 ? preactivation_block : residual_block;
  int blocks = 0;
  for (const Stage& shape : shapes) blocks += shape.blocks;
  int number = 0;
  int stage = 0;
  for (const Stage& shape : shapes) {
    const std::string name = "layer" + std::to_string(++stage);
    for (int i = 0; i < shape.blocks; ++i) {
      const double rate = x.network().drop_path_rate() * number++ / (blocks - 1);
      x = block(x, name + "." + std::to_string(i), style,
                {shape.width, i == 0 ? shape.stride : 1, i == 0, rate});
    }
  }
  return x;
}

Value deep_stem(Value x) {
  x = relu(batch_norm(conv(x, "conv1.0", {.channels = 32, .stride = 2}), "conv1.1"));
  x = relu(batch_norm(conv(x, "conv1.3", {.channels = 32}), "conv1.4"));
  return relu(batch_norm(conv(x, "conv1.6", {.channels = 64}), "bn1"));
}

Value stem(Value images, const Conventions& conventions, const ConvOptions& options) {
  Value x = conv(images, "conv1", options);
  if (conventions.stem_norm) x = batch_norm(x, "bn1", conventions.norm);
  return conventions.stem_relu ? relu(x) : x;
}

Value head(Value x, const Style& style, const LinearOptions& classifier) {
  if (style.version == Version::v2) x = relu(batch_norm(x, "norm", style.conventions.trunk_norm));
  x = linear(dropout(global_average_pool(x), x.network().dropout_rate()), "fc", classifier);
  if (style.conventions.initializer != nullptr)
    x.network().set_initializer(style.conventions.initializer);
  return x;
}

}  // namespace

ResNet imagenet_resnet(int layers, Version version, const Conventions& conventions) {
  // He et al. 2015, Table 1, for 200 layers He et al. 2016, and for 26 timm.
  const std::map<int, std::array<int, 4>> depths{
      {18, {2, 2, 2, 2}},   {26, {2, 2, 2, 2}},   {34, {3, 4, 6, 3}},   {50, {3, 4, 6, 3}},
      {101, {3, 4, 23, 3}}, {152, {3, 8, 36, 3}}, {200, {3, 24, 36, 3}}};
  return {.block = layers == 18 || layers == 34 ? Block::basic : Block::bottleneck,
          .depth = depths.at(layers),
          .version = version,
          .conventions = conventions};
}

Value ResNet::operator()(Value images, int classes) const {
  Style style{block,       version, Shortcut::projection, Init::he_fan_out,
              conventions, groups,  group_width};
  if (resnet_d) style.shortcut = Shortcut::pooled_projection;
  style.squeeze_excite = squeeze_excite;
  Value x = resnet_d ? deep_stem(images)
                     : stem(images, conventions, {.channels = 64, .kernel = 7, .stride = 2});
  x = max_pool(x, {.kernel = 3, .stride = 2, .padding = conventions.pool_padding});
  x = stages(x, style,
             {{.width = 64, .blocks = depth[0], .stride = 1},
              {.width = 128, .blocks = depth[1], .stride = 2},
              {.width = 256, .blocks = depth[2], .stride = 2},
              {.width = 512, .blocks = depth[3], .stride = 2}});
  return head(x, style, {.outputs = classes});
}

Value CifarResNet::operator()(Value images, int classes) const {
  Style style{Block::basic, version, Shortcut::zero_padding, Init::he_fan_in, conventions};
  // All branches together then add as much variance as one, however deep the network is.
  if (conventions.damp_branches) style.branch_scale = 1 / std::sqrt(3.0 * blocks_per_stage);
  Value x = stem(images, conventions, {.channels = 16, .kernel = 3, .init = style.init});
  x = stages(x, style,
             {{.width = 16, .blocks = blocks_per_stage, .stride = 1},
              {.width = 32, .blocks = blocks_per_stage, .stride = 2},
              {.width = 64, .blocks = blocks_per_stage, .stride = 2}});
  return head(x, style, {.outputs = classes, .init = style.init});
}

}  // namespace residua
