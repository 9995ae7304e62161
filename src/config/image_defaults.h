// Chooses how images become inputs: their size, channels, range and usual augmentation.
#pragma once

#include "config/defaults.h"
#include "config/resolver.h"
#include "models/catalog.h"

namespace residua {

/// Up to this side, images get the CIFAR networks and defaults rather than ImageNet's.
inline constexpr Index small_image_side = 64;

[[nodiscard]] inline bool is_small(const Preprocessing& input) {
  return std::max(input.height, input.width) <= small_image_side;
}

/// Refuses options about images that contradict each other.
void check_image_options(const Request& request);

/// Completes the preprocessing in `card`, which was read from `weights`. For training it is fitted
/// to the images, which may give it other channels than the weights have.
void choose_input_of_weights(const Request& request, const Splits& data,
                             const SafetensorsFile& weights, ModelCard& card);

/// Samples the images, and returns a preprocessing whose channels and decoding lose nothing of
/// them.
[[nodiscard]] Preprocessing input_for_images(const Request& request, const ImageSet& set);

/// Samples the training images, and returns a card with the model and its preprocessing.
[[nodiscard]] ModelCard card_from_images(const Request& request, const ImageSet& set,
                                         const Warn& warn);

[[nodiscard]] Preprocessing input_for_synthetic_images(const Request& request, const Model& model);

/// Returns notes for a run's heading, on whatever goes beyond eight-bit grey or RGB.
[[nodiscard]] std::vector<std::string> describe_input(
    const Request& request, const Preprocessing& input,
    const std::optional<SafetensorsFile>& weights);

/// Sets the images' and the augmentation's settings.
void resolve_input(Resolver& r, const RunFacts& facts);

}  // namespace residua
