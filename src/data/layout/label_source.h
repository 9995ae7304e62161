#pragma once

#include <array>
#include <string_view>

namespace residua {

/// Where the labels of image files come from. With `automatic`, a table may give them too.
enum class LabelSource { automatic, folders, innermost, names };
inline constexpr std::array<std::string_view, 4> label_source_names{"auto", "folders", "innermost",
                                                                    "names"};

}  // namespace residua
