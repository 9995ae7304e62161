#pragma once

#include "data/formats/shards.h"

namespace residua {

/// Tells whether a member of a tar holds the label of the image that has the same key.
[[nodiscard]] bool is_label_member(std::string_view name);

/// Opens tar files in which each image has its label beside it, as in 17.jpg and 17.cls. If
/// `label_key` is given, the label is the member with that ending, or that key of 17.json.
[[nodiscard]] ImageSet read_webdataset(const Paths& shards,
                                       const std::optional<std::string>& label_key,
                                       const Notices& notices);

}  // namespace residua
