#pragma once

#include <array>

#include "graph/network.h"

namespace residua {

enum class Block { basic, bottleneck };

enum class Version {
  /// He et al. 2015: a bottleneck strides in its first 1x1 convolution.
  v1,
  /// As in torchvision: a bottleneck strides in its 3x3 convolution.
  v1_5,
  /// He et al. 2016: batch norm and ReLU come before each convolution.
  v2,
};

/// The small ways in which one framework's copy of a network differs from another's.
struct Conventions {
  /// Unless it is null, this changes each variable's initial distribution.
  void (*initializer)(Variable&) = nullptr;
  int pool_padding = 1;
  /// This pads the blocks' 3x3 convolutions.
  int padding = 1;
  BatchNormOptions norm = {};
  /// In v2, these options serve the batch norms at each block's input and before the head.
  BatchNormOptions trunk_norm = {};
  /// A v2 bottleneck strides in its first 1x1 convolution, as a v1 bottleneck does.
  bool v2_strides_early = false;
  /// A stage's first block has a projection shortcut even if it keeps the shape.
  bool always_project = false;
  bool stem_norm = true;
  bool stem_relu = true;
  /// In a CIFAR network, each residual branch's last batch norm starts with a scale below 1.
  bool damp_branches = true;
};

/// An ImageNet network. Its tensors have the names of torchvision and timm.
struct ResNet {
  Block block = Block::basic;
  /// These count the blocks in conv2_x to conv5_x.
  std::array<int, 4> depth{};
  int groups = 1;
  /// A conv2_x bottleneck's 3x3 convolution has this many channels per group.
  int group_width = 64;
  Version version = Version::v1_5;
  Conventions conventions = {};
  /// The stem is three 3x3 convolutions, and a shortcut strides by average pooling: He et al. 2019.
  bool resnet_d = false;
  bool squeeze_excite = false;

  Value operator()(Value images, int classes) const;
};

/// Returns the network of 18, 26, 34, 50, 101, 152 or 200 layers.
[[nodiscard]] ResNet imagenet_resnet(int layers, Version version,
                                     const Conventions& conventions = {});

/// A CIFAR network of 6n + 2 layers with option-A shortcuts: He et al. 2015, section 4.2.
struct CifarResNet {
  int blocks_per_stage = 3;
  Version version = Version::v1_5;
  Conventions conventions = {};

  Value operator()(Value images, int classes) const;
};

}  // namespace residua
