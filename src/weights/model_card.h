#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "data/image/preprocessing.h"
#include "weights/safetensors.h"

namespace residua {

/// The model's name for a network that a program defined through the library.
inline constexpr std::string_view custom_model = "custom";

inline constexpr Index max_image_side = 8192;

/// All that weights need beside them to be used again.
struct ModelCard {
  std::string model;
  std::vector<std::string> classes;
  Preprocessing preprocessing;
  /// False if the classes' numbers are only their positions.
  bool classes_are_named = true;
};

[[nodiscard]] Metadata card_as_metadata(const ModelCard& card);

[[nodiscard]] bool has_card(const SafetensorsFile& file);
/// Whether its sizes and statistics are within our limits.
[[nodiscard]] bool is_usable(const ModelCard& card);

/// The card in a file's metadata. For a plain torchvision state_dict it has no model, numbered
/// classes and ImageNet's preprocessing.
[[nodiscard]] ModelCard read_card(const SafetensorsFile& file);

/// From the text of a config.json, and for Transformers that of its preprocessor_config.json.
/// Whatever we would not compute exactly as they do is a data error that begins with `origin`.
[[nodiscard]] ModelCard foreign_model(const std::string& origin, const std::string& config,
                                      const std::function<std::string()>& processor);

/// For a tensor of Transformers' ResNet. Any other name stays.
[[nodiscard]] std::string torchvision_name(const std::string& name);

}  // namespace residua
