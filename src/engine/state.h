// Moves an engine's variables and optimizer state in and out: from a seed, from and to files, which
// have PyTorch's names and layouts, and between ranks.
#pragma once

#include "engine/engine.h"
#include "weights/model_card.h"
#include "weights/variables.h"

namespace residua {

/// Draws each variable as its layer asks. The result does not depend on the device or threads.
void initialize_weights(Engine& engine, std::uint64_t seed);

/// The file must fit the engine's network. With `but_head`, the last layer is left as it is.
void load_weights(Engine& engine, const SafetensorsFile& file, bool but_head = false);
/// Saves the moving average if the engine keeps one. It refuses a value that is not finite.
void save_weights(Engine& engine, const ModelCard& card, const std::filesystem::path& path);

/// Returns each trained variable's slice of a flat buffer, such as the gradients or the momentum.
[[nodiscard]] std::vector<NamedTensor> export_trained(Engine& engine, std::string_view buffer);
/// Fills such a buffer from the file's tensors whose names begin with `prefix`.
void import_trained(Engine& engine, const SafetensorsFile& file, const std::string& prefix,
                    std::string_view buffer);

/// Returns the parameters and the running statistics, or their moving averages.
[[nodiscard]] std::vector<NamedTensor> export_weights(Engine& engine, bool averaged = false);
/// Fills the moving averages from the file's tensors whose names begin with `prefix`.
void import_averages(Engine& engine, const SafetensorsFile& file, const std::string& prefix);

/// Fails, naming the file that was to be written, if a value is not finite.
void refuse_to_save_divergence(const std::vector<NamedTensor>& tensors,
                               const std::filesystem::path& path);

/// Gives every rank rank 0's weights and optimizer state.
void broadcast_state(Engine& engine);
/// Returns a checksum of the parameters and the running statistics.
[[nodiscard]] std::uint32_t weights_checksum(Engine& engine);
/// Tells whether all ranks hold the same parameters and statistics, bit for bit.
[[nodiscard]] bool ranks_hold_the_same_weights(Engine& engine);

}  // namespace residua
