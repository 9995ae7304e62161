#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace residua {

/// With this value, --weights takes the published weights of --model.
inline constexpr std::string_view timm_default_weights = "hf:timm";

/// Returns the hub's name for timm's default weights of a model, such as hf:timm/resnet18.a1_in1k.
/// `model` is a canonical name.
[[nodiscard]] std::optional<std::string> pretrained_weights_of(std::string_view model);

}  // namespace residua
