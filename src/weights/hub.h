#pragma once

#include "data/notices.h"
#include "weights/safetensors.h"

// Finds weights: in a file, in a folder as a model hub lays it out, or on the hub itself.
namespace residua {

inline constexpr std::string_view hub_prefix = "hf:";

/// Downloads what the cache lacks of hf:OWNER/NAME[@REVISION], and gives its folder.
[[nodiscard]] std::filesystem::path fetch_hub_model(const std::string& name,
                                                    const Notices& notices);

/// Whatever library wrote them, they come with our names, and with our metadata if the hub's JSON
/// files are beside them.
[[nodiscard]] SafetensorsFile open_weights(const std::string& given, const Notices& notices);

}  // namespace residua
