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
  /// Those of the data set that it was designed for.
  Index image_size = 224;
  Index classes = 1000;
};

/// Every built-in model, each under its one canonical name.
[[nodiscard]] const std::vector<Model>& built_in_models();

/// Accepts aliases, any letter case and '-' for '_'. Null if there is no such model.
[[nodiscard]] const Model* find_model(std::string_view name);
/// As find_model, but an unknown name is an error that suggests the nearest one.
[[nodiscard]] const Model& model_named(std::string_view name);

}  // namespace residua
