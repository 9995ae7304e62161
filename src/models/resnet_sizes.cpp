// The ResNets of the catalogue.
#include <fmt/format.h>

#include "models/catalog.h"
#include "models/resnet.h"

namespace residua {
namespace {

/// A relative of ResNet, under timm's name.
struct Relative {
  const char* name;
  int layers;
  bool resnet_d, squeeze_excite;
  int groups = 1, group_width = 64;
  Index image_size = 224;
  TimmInput input = {};
};

// torchvision has these networks too, and its state_dicts are the more common.
TimmInput as_torchvision() { return {.bicubic = false}; }

std::vector<Relative> relatives() {
  // The columns are the layers, ResNet-D, squeeze-excite, the groups and their width.
  return {{"resnext50_32x4d", 50, false, false, 32, 4, 224, as_torchvision()},
          {"resnext101_32x4d", 101, false, false, 32, 4, 224, as_torchvision()},
          {"resnext101_32x8d", 101, false, false, 32, 8, 224, as_torchvision()},
          {"wide_resnet50_2", 50, false, false, 1, 128, 224, as_torchvision()},
          {"resnet18d", 18, true, false},
          {"resnet26d", 26, true, false},
          {"resnet34d", 34, true, false},
          {"resnet50d", 50, true, false},
          {"resnet101d", 101, true, false, 1, 64, 256, {0.95}},
          {"resnet152d", 152, true, false, 1, 64, 256, {0.95}},
          {"resnet200d", 200, true, false, 1, 64, 256, {0.95}},
          {"resnext50d_32x4d", 50, true, false, 32, 4},
          {"seresnet18", 18, false, true},
          {"seresnet34", 34, false, true},
          {"seresnet50", 50, false, true, 1, 64, 224, {0.95}},
          {"seresnet101", 101, false, true},
          {"seresnet152", 152, false, true},
          {"seresnet152d", 152, true, true, 1, 64, 256, {0.95}},
          {"seresnext26d_32x4d", 26, true, true, 32, 4},
          {"seresnext50_32x4d", 50, false, true, 32, 4},
          {"seresnext101_32x4d", 101, false, true, 32, 4},
          {"seresnext101_32x8d", 101, false, true, 32, 8, 224, {0.95}}};
}

}  // namespace

Family resnets() {
  Family family{"ResNet",
                "resnet50",
                {},
                TensorLandmarks{"layer1.0.conv1.weight", {"conv1.weight", "conv1.0.weight"}, "fc"}};
  for (const int layers : {18, 34, 50, 101, 152}) {
    const std::string name = fmt::format("resnet{}", layers);
    family.models.push_back(
        {name, imagenet_resnet(layers, Version::v1_5), 224, 1000, as_torchvision()});
    family.models.push_back({name + "_v1", imagenet_resnet(layers, Version::v1)});
    family.models.push_back({name + "_v2", imagenet_resnet(layers, Version::v2)});
  }
  for (const Relative& row : relatives()) {
    ResNet network = imagenet_resnet(row.layers, Version::v1_5);
    network.groups = row.groups;
    network.group_width = row.group_width;
    network.resnet_d = row.resnet_d;
    network.squeeze_excite = row.squeeze_excite;
    family.models.push_back({row.name, network, row.image_size, 1000, row.input});
  }
  return family;
}

Family cifar_resnets() {
  Family family{"CIFAR ResNet", "resnet20", {}};
  for (const int blocks : {3, 5, 7, 9, 18}) {
    const std::string name = fmt::format("resnet{}", 6 * blocks + 2);
    family.models.push_back({name, CifarResNet{blocks}, 32, 10});
    family.models.push_back({name + "_v2", CifarResNet{blocks, Version::v2}, 32, 10});
  }
  return family;
}

}  // namespace residua
