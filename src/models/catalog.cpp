#include "models/catalog.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "models/resnet.h"

namespace residua {
namespace {

std::vector<Model> list_models() {
  std::vector<Model> models;
  for (const int layers : {18, 34, 50, 101, 152}) {
    const std::string name = fmt::format("resnet{}", layers);
    models.push_back({name, imagenet_resnet(layers, Version::v1_5)});
    models.push_back({name + "_v1", imagenet_resnet(layers, Version::v1)});
    models.push_back({name + "_v2", imagenet_resnet(layers, Version::v2)});
  }
  // Xie et al. 2017, and Zagoruyko and Komodakis 2016.
  models.push_back(
      {"resnext50_32x4d",
       ResNet{.block = Block::bottleneck, .depth = {3, 4, 6, 3}, .groups = 32, .group_width = 4}});
  models.push_back({"wide_resnet50_2",
                    ResNet{.block = Block::bottleneck, .depth = {3, 4, 6, 3}, .group_width = 128}});
  for (const int blocks : {3, 5, 7, 9, 18}) {
    const std::string name = fmt::format("resnet{}", 6 * blocks + 2);
    models.push_back({name, CifarResNet{blocks}, 32, 10});
    models.push_back({name + "_v2", CifarResNet{blocks, Version::v2}, 32, 10});
  }
  std::ranges::move(compat_models(), std::back_inserter(models));
  return models;
}

std::string canonical_name(std::string_view given) {
  std::string name = lowercase(given);
  std::ranges::replace(name, '-', '_');
  constexpr std::string_view default_version = "_v1.5";
  if (name.ends_with(default_version)) name.resize(name.size() - default_version.size());
  if (name == "resnext50") return "resnext50_32x4d";
  if (name == "wide_resnet50") return "wide_resnet50_2";
  return name;
}

}  // namespace

const std::vector<Model>& built_in_models() {
  static const std::vector<Model> models = list_models();
  return models;
}

const Model* find_model(std::string_view name) {
  const auto found = std::ranges::find(built_in_models(), canonical_name(name), &Model::name);
  return found == built_in_models().end() ? nullptr : &*found;
}

const Model& model_named(std::string_view name) {
  if (const Model* model = find_model(name)) return *model;
  std::vector<std::string> names;
  for (const Model& model : built_in_models()) names.push_back(model.name);
  // With no near match the message lists the models, so the other tools' are left out for brevity.
  if (!nearest(name, names)) names.resize(names.size() - compat_models().size());
  fail_usage(for_option("model", name), "no such model.", Remedy("{}", suggest(name, names)));
}

}  // namespace residua
