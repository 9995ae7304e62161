#pragma once

#include "data/notices.h"
#include "weights/safetensors.h"

// These find weights in a file, in a folder laid out as on the Hugging Face hub, or on the hub
// itself.
namespace residua {

/// Tells whether a name begins with hf:, or with hf-hub: or hf_hub: as in timm.
[[nodiscard]] bool names_hub_model(std::string_view name);

/// Returns patterns, relative to the cache, for the files that fetch_hub_model() puts there.
[[nodiscard]] std::vector<std::string> cached_hub_files();

/// Returns the folder of hf:OWNER/NAME[@REVISION]. What our cache lacks is copied from that of
/// huggingface_hub, or else downloaded.
[[nodiscard]] std::filesystem::path fetch_hub_model(const std::string& name,
                                                    const Notices& notices);

/// Opens a file, a folder or an hf: name. Tensors get the catalogue's names whichever library wrote
/// them, and the hub's JSON files, if they lie beside the weights, become the model card.
[[nodiscard]] SafetensorsFile open_weights(const std::string& given, const Notices& notices);

}  // namespace residua
