// Class activation maps (Zhou et al. 2016): where in an image the evidence for an output lies.
//
// A map's value at a place is what the layers after the last pooling make of the features there.
// For a linear head that is the paper's map, and its mean is the output itself.
#pragma once

#include "residua/prediction.h"
#include "train/setup.h"

namespace residua {

/// Refuses a model or a folder that would make write_saliency_maps() fail, and makes the folder.
void prepare_saliency(const RunSetup& setup);

/// Writes into --saliency a picture for each output that a prediction of the validation split
/// names, and returns each prediction's files.
[[nodiscard]] std::vector<std::vector<std::filesystem::path>> write_saliency_maps(
    const RunSetup& setup, const std::vector<Prediction>& predictions);

/// Returns `image` with a map of `height` x `width` values over it: dimmed where the map is lowest,
/// and red to yellow where it is highest.
[[nodiscard]] Image overlay_map(const Image& image, std::span<const float> map, Index height,
                                Index width);

}  // namespace residua
