#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "data/class_matching.h"
#include "data/image/preprocessing.h"
#include "objective/objective.h"
#include "weights/safetensors.h"

namespace residua {

/// A network that a program defined through the library has this model name.
inline constexpr std::string_view custom_model = "custom";

/// Under this key, a file without a card may have a JSON list of its classes.
inline constexpr const char* saved_classes_key = "residua.saved_classes";

inline constexpr Index max_image_side = 8192;

/// What lets eval notice that it is scoring images which the weights were trained on.
struct TrainingRecord {
  /// These are the checksums of a few of the training images, as data/fingerprint.h takes them.
  std::vector<std::uint32_t> checksums = {};
  /// These options divided the data, such as val-split, each with its value.
  std::map<std::string, std::string> division = {};
};

/// All that is needed, besides the tensors, to use weights again.
struct ModelCard {
  std::string model;
  std::vector<std::string> classes;
  Preprocessing preprocessing;
  /// This is false if the class names are only their positions.
  bool classes_are_named = true;
  /// If the classes have no names, this is how the library that trained them orders class folders.
  ClassOrder class_order = ClassOrder::sorted;
  /// For a task other than classifying, `classes` names the targets.
  Objective objective = {};
  TrainingRecord training = {};
};

[[nodiscard]] Metadata card_as_metadata(const ModelCard& card);

[[nodiscard]] bool has_card(const SafetensorsFile& file);
/// Tells whether a file has a last layer that Residua can compute. A backbone has none.
[[nodiscard]] bool has_head(const SafetensorsFile& file);
void require_head(const SafetensorsFile& file);
/// Tells whether the card's sizes and statistics are within our limits.
[[nodiscard]] bool is_usable(const ModelCard& card);
/// Finds a list of bands, ranges or statistics, or a type of pixel, that does not suit the
/// channels.
[[nodiscard]] std::optional<Problem> contradiction_in(const Preprocessing& input);

/// These write and read the JSON that a card holds. The text is not checked.
[[nodiscard]] std::string preprocessing_as_text(const Preprocessing& input);
[[nodiscard]] Preprocessing preprocessing_from_text(const std::string& text);

/// Returns the card in a file's metadata. A plain state_dict gets a card with no model
/// name, numbered classes and ImageNet's preprocessing.
[[nodiscard]] ModelCard read_card(const SafetensorsFile& file);

/// Makes a card from the text of timm's or Transformers' config.json. For Transformers it calls
/// `processor` for the text of preprocessor_config.json. A model that we would not compute exactly
/// as they do is a data error that names `origin`.
[[nodiscard]] ModelCard foreign_model(const std::string& origin, const std::string& config,
                                      const std::function<std::string()>& processor);

}  // namespace residua
