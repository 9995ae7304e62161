// The configuration of classifier_trainer.py. It is held as Flags, with each key under its dotted
// path.
#pragma once

#include "compat/flags.h"

namespace residua::compat::classifier {

/// Declares every key, with the trainer's defaults for ResNet.
[[nodiscard]] Flags default_params();

void override_from_file(Flags& params, const std::string& path);
/// Applies --params_override, which is "a.b=1,c.d=2", YAML, JSON or a file's name.
void override_from_text(Flags& params, const std::string& text);

[[nodiscard]] std::string params_as_yaml(const Flags& params);

}  // namespace residua::compat::classifier
