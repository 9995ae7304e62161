#pragma once

#include <filesystem>

#include "graph/network.h"
#include "weights/model_card.h"

// Writes the folder of --export, which holds a model as model.safetensors and as model.onnx.
namespace residua {

/// Makes the folder. It refuses one that holds a run, unless that is `own_run`.
void prepare_export(const std::filesystem::path& folder, const std::filesystem::path& own_run);

/// `weights` may be the folder's model.safetensors already.
void export_weights_file(const std::filesystem::path& weights, const Network& network,
                         const ModelCard& card, const std::filesystem::path& folder);

}  // namespace residua
