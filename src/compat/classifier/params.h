#pragma once

#include "compat/flags.h"

// The trainer's configuration, with each key under its dotted path.
namespace residua::compat::classifier {

/// With ResNet's defaults.
[[nodiscard]] Flags default_params();

void override_from_file(Flags& params, const std::string& path);
/// From "a.b=1,c.d=2", YAML, JSON or a file's name.
void override_from_text(Flags& params, const std::string& text);

[[nodiscard]] std::string params_as_yaml(const Flags& params);

}  // namespace residua::compat::classifier
