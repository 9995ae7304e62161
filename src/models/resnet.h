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
  /// Changes how each variable is drawn, unless it is null.
  void (*redraw)(Variable&) = nullptr;
  int pool_padding = 1;
  /// Of the blocks' 3x3 convolutions.
  int padding = 1;
  BatchNormOptions norm = {};
  /// In v2, those on the sum of the blocks so far.
  BatchNormOptions trunk_norm = {};
  bool v2_strides_early = false;
  /// Even where a stage's first block keeps the shape.
  bool always_project = false;
  bool stem_norm = true;
  bool stem_relu = true;
  /// A CIFAR network's residual branches start small.
  bool damp_branches = true;
};

/// An ImageNet network. Its tensors have torchvision's names.
struct ResNet {
  Block block = Block::basic;
  /// Blocks in conv2_x to conv5_x.
  std::array<int, 4> depth{};
  int groups = 1;
  /// Channels per group of a conv2_x bottleneck's 3x3 convolution.
  int group_width = 64;
  Version version = Version::v1_5;
  Conventions conventions = {};

  Value operator()(Value images, int classes) const;
};

/// A CIFAR network of 6n + 2 layers with option-A shortcuts: He et al. 2015, section 4.2.
struct CifarResNet {
  int blocks_per_stage = 3;
  Version version = Version::v1_5;
  Conventions conventions = {};

  Value operator()(Value images, int classes) const;
};

}  // namespace residua
