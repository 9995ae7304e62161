#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/index.h"
#include "residua/layers.h"

namespace residua {

struct Model {
  std::string name;
  Architecture architecture;
  /// These defaults are those of the data set that the model was designed for.
  Index image_size = 224;
  Index classes = 1000;
};

/// Returns every built-in model, each under its one canonical name.
[[nodiscard]] const std::vector<Model>& built_in_models();

/// Returns the last part of built_in_models(): the networks of the tools that Residua replaces.
[[nodiscard]] std::vector<Model> compat_models();

/// Accepts aliases, any letter case and '-' for '_'. Returns null if there is no such model.
[[nodiscard]] const Model* find_model(std::string_view name);
/// Works as find_model() does, but an unknown name is an error that suggests the nearest one.
[[nodiscard]] const Model& model_named(std::string_view name);

}  // namespace residua
