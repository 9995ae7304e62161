#pragma once

#include "compat/script.h"

namespace residua::compat::classifier {

/// Returns how many devices the distribution strategy uses.
[[nodiscard]] Index devices_of(Flags& params);

/// Tells whether the run is meant for Intel's patched trainer, because it runs on Horovod's ranks
/// or uses what only the patch adds.
[[nodiscard]] bool assumes_intel_patch(Flags& params, Index ranks);

/// Translates the configuration into a training command, except for what is saved and logged.
[[nodiscard]] NativeCommand translate_params(Flags& params,
                                             const std::optional<std::string>& data_dir,
                                             const ToolContext& context, Words& notices);

}  // namespace residua::compat::classifier
