#pragma once

#include <string_view>
#include <vector>

#include "graph/network.h"

namespace residua {

/// For each variable, whether `words` name it. They stand between commas, and each is a kind (conv,
/// linear, bias, norm), none, or a pattern such as layer4.* that must match a variable or a layer.
/// A word that names nothing is a usage error about `option`.
[[nodiscard]] std::vector<bool> select_variables(const Network& network, std::string_view words,
                                                 std::string_view option);

}  // namespace residua
