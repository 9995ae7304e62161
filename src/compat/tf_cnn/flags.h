#pragma once

#include "compat/flags.h"

namespace residua::compat::tf_cnn {

void declare_flags(Flags& flags);

}  // namespace residua::compat::tf_cnn
