#pragma once

#include "compat/script.h"

namespace residua::compat::classifier {

/// How many devices the distribution strategy uses.
[[nodiscard]] Index devices_of(Flags& params);

/// Whether the run is one for Intel's patch: on Horovod's ranks, or with what only the patch adds.
[[nodiscard]] bool is_patched(Flags& params, Index ranks);

/// All of the training but its output.
[[nodiscard]] NativeCommand translate_params(Flags& params,
                                             const std::optional<std::string>& data_dir,
                                             const Setting& setting, Words& notices);

}  // namespace residua::compat::classifier
