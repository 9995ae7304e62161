// What `residua models` shows.
#pragma once

#include "models/catalog.h"

namespace residua {

struct ListedModel {
  std::string family;
  const Model* model;
  Index parameters;
  /// This counts the convolutions and linear layers of one image's inference, at two FLOPs for each
  /// multiply-add.
  double gigaflops;
};

/// Measures each built-in model at its default image size and classes.
[[nodiscard]] std::vector<ListedModel> list_models();

}  // namespace residua
