#include "models/catalog.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace residua {
namespace {

std::string canonical_name(std::string_view given) {
  std::string name = lowercase(given);
  std::ranges::replace(name, '-', '_');
  constexpr std::string_view default_version = "_v1.5";
  if (name.ends_with(default_version)) name.resize(name.size() - default_version.size());
  if (name == "resnext50") return "resnext50_32x4d";
  if (name == "wide_resnet50") return "wide_resnet50_2";
  return name;
}

/// Returns the sizes of a name that lacks one, such as torchvision's mobilenet_v2, or else the
/// nearest spelling. A tag of timm's, as in convnext_atto.d2_in1k, is passed over.
std::vector<std::string> models_like(std::string_view given) {
  const auto without_underscores = [](std::string name) {
    std::erase(name, '_');
    return name;
  };
  const std::string untagged = canonical_name(given.substr(0, given.find('.')));
  std::vector<std::string> names;
  std::vector<std::string> sizes;
  for (const Model& model : built_in_models()) {
    names.push_back(model.name);
    const std::string unsized = model.name.substr(0, model.name.rfind('_'));
    if (without_underscores(unsized) == without_underscores(untagged)) sizes.push_back(model.name);
  }
  const auto close = nearest(untagged, names);
  return close && (sizes.empty() || *close == untagged) ? std::vector{*close} : sizes;
}

}  // namespace

const std::vector<Family>& model_families() {
  static const std::vector<Family> families{resnets(),       cifar_resnets(),        densenets(),
                                            efficientnets(), mobilenets(),           convnexts(),
                                            inceptions(),    replaced_tools_models()};
  return families;
}

const std::vector<Model>& built_in_models() {
  static const std::vector<Model> models = [] {
    std::vector<Model> all;
    for (const Family& family : model_families())
      all.insert(all.end(), family.models.begin(), family.models.end());
    return all;
  }();
  return models;
}

const Model* find_model(std::string_view name) {
  const auto found = std::ranges::find(built_in_models(), canonical_name(name), &Model::name);
  return found == built_in_models().end() ? nullptr : &*found;
}

const Model& model_named(std::string_view name) {
  if (const Model* model = find_model(name)) return *model;
  const std::vector<std::string> meant = models_like(name);
  const std::string guess =
      meant.empty() ? "" : fmt::format("Did you mean {}? ", join(meant, " or "));
  fail_usage(for_option("model", name), "no such model.",
             Remedy("{}Run residua models to list them.", guess));
}

}  // namespace residua
