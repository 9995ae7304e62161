#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "train/engine.h"
#include "train/model_card.h"

// Moves variables between an engine and the outside, where they have PyTorch's names and layouts.
namespace residua {

/// Draws each variable as its layer asks. The result does not depend on the device or threads.
void initialize_weights(Engine& engine, std::uint64_t seed);

/// Throws a data error unless the file has exactly the network's tensors, in their shapes.
void check_weights_fit(const SafetensorsFile& file, const Network& network, std::string_view model);

/// The file must fit the engine's network. A value that is not finite is a data error.
void load_weights(Engine& engine, const SafetensorsFile& file);

/// The trained variables' slices of a flat buffer: the parameters, or their gradients.
[[nodiscard]] std::vector<NamedTensor> export_trained(Engine& engine, std::string_view buffer);

/// The inverse, from the file's tensors whose names begin with `prefix`.
void import_trained(Engine& engine, const SafetensorsFile& file, const std::string& prefix,
                    std::string_view buffer);

/// The parameters and the running statistics.
[[nodiscard]] std::vector<NamedTensor> export_weights(Engine& engine);
/// Fails, naming the file that was to be written, if a value is not finite.
void refuse_to_save_divergence(const std::vector<NamedTensor>& tensors,
                               const std::filesystem::path& path);

/// Refuses to save a value that is not finite.
void save_weights(Engine& engine, const ModelCard& card, const std::filesystem::path& path);

}  // namespace residua
