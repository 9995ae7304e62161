// Gives the tensors that other libraries wrote the names that our models have for them.
#pragma once

#include "data/notices.h"
#include "models/catalog.h"
#include "weights/safetensors.h"

namespace residua {

/// Removes the prefix that wrappers such as DataParallel, torch.compile and Lightning add,
/// translates the names of Transformers, and gives a head of one linear layer the family's name.
void adopt_our_names(SafetensorsFile& file, const Notices& notices);

/// Tells whether a name is one under which training keeps a second copy of a network, such as
/// model_ema.
[[nodiscard]] bool names_an_averaged_copy(std::string_view name);

/// Returns the landmarks of the family whose tensors the file has, or else those of ResNet.
[[nodiscard]] const TensorLandmarks& landmarks_in(const SafetensorsFile& file);

}  // namespace residua
