// The one list of built-in models. The help, `residua models` and the weights' loader all read it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/batch.h"
#include "residua/layers.h"

namespace residua {

/// How timm prepares images for a model's default weights.
struct TimmInput {
  double crop_ratio = 0.875;
  bool bicubic = true;
  PixelStatistics statistics = {};
};

struct Model {
  std::string name;
  Architecture architecture;
  /// These defaults are those of the data set that the model was designed for.
  Index image_size = 224;
  Index classes = 1000;
  /// This is given if timm has the same network under the same name, with the same tensors.
  std::optional<TimmInput> timm = {};
};

/// What lets the loader recognise a family's tensors in another library's file.
struct TensorLandmarks {
  /// Every member has this tensor, and no other family has one whose name ends in it.
  std::string first_block;
  /// The first convolution's filter has one of these names.
  std::vector<std::string> stems;
  /// This is the last layer.
  std::string head;
  /// This layer is part of the body, though its name looks like a head's.
  std::string last_norm = {};
  /// These other networks have the same tensors, but compute something else with them.
  std::string lookalikes = {};
};

struct Family {
  std::string name;
  /// The help names this member.
  std::string example;
  std::vector<Model> models;
  std::optional<TensorLandmarks> landmarks = {};
};

[[nodiscard]] const std::vector<Family>& model_families();
/// Returns the models of all families, each under its one canonical name.
[[nodiscard]] const std::vector<Model>& built_in_models();

/// Accepts aliases, any letter case and '-' for '_'. Returns null if there is no such model.
[[nodiscard]] const Model* find_model(std::string_view name);
/// Works as find_model() does, but an unknown name is an error that suggests the nearest one.
[[nodiscard]] const Model& model_named(std::string_view name);

// Each family has a file of its own.
[[nodiscard]] Family resnets();
[[nodiscard]] Family cifar_resnets();
[[nodiscard]] Family densenets();
[[nodiscard]] Family efficientnets();
[[nodiscard]] Family mobilenets();
[[nodiscard]] Family convnexts();
[[nodiscard]] Family inceptions();
/// Returns the other networks of the tools that Residua replaces.
[[nodiscard]] Family replaced_tools_models();

}  // namespace residua
