// Gives the tensors that other libraries wrote the names that torchvision has for them.
#pragma once

#include "data/notices.h"
#include "weights/safetensors.h"

namespace residua {

/// Removes the prefix that wrappers such as DataParallel, torch.compile and Lightning add,
/// translates the names of Transformers, and calls a head of one linear layer fc.
void adopt_torchvision_names(SafetensorsFile& file, const Notices& notices);

/// Tells whether a name is one under which training keeps a second copy of a network, such as
/// model_ema.
[[nodiscard]] bool names_an_averaged_copy(std::string_view name);

}  // namespace residua
