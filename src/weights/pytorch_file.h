// Reads what torch.save wrote as data. Its pickle is never run: tensors are recognised by the calls
// that would have rebuilt them, and every other object is passed over.
#pragma once

#include "data/notices.h"
#include "weights/safetensors.h"

namespace residua {

/// Tells by its first bytes whether torch.save may have written a file.
[[nodiscard]] bool is_pytorch_file(const std::filesystem::path& path);

/// Takes a state_dict, a whole module, or a checkpoint that holds one of them, and of several the
/// largest that is no average.
[[nodiscard]] SafetensorsFile read_pytorch_file(const std::filesystem::path& path,
                                                const Notices& notices);

}  // namespace residua
