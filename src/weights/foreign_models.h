#pragma once

#include <functional>

#include "weights/model_card.h"

// What timm's and Transformers' files mean in our terms.
namespace residua {

/// From the text of a config.json, and for Transformers that of its preprocessor_config.json.
/// Whatever we would not compute exactly as they do is a data error that begins with `origin`.
[[nodiscard]] ModelCard foreign_model(const std::string& origin, const std::string& config,
                                      const std::function<std::string()>& processor);

/// For a tensor of Transformers' ResNet. Any other name stays.
[[nodiscard]] std::string torchvision_name(const std::string& name);

}  // namespace residua
