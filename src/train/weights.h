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
/// With `but_head`, those of the last layer do not count.
void check_weights_fit(const SafetensorsFile& file, const Network& network, std::string_view model,
                       bool but_head = false);

/// The file must fit the engine's network. A value that is not finite is a data error.
void load_weights(Engine& engine, const SafetensorsFile& file, bool but_head = false);

/// A tensor of the file, which must be there, of that shape and finite.
[[nodiscard]] std::vector<float> checked_values(const SafetensorsFile& file,
                                                const std::string& name,
                                                const std::vector<Index>& dimensions);
[[nodiscard]] std::vector<Index> pytorch_dimensions(const Variable& variable);
[[nodiscard]] bool all_finite(std::span<const float> values);
/// Transposes each of the `rows` x `columns` matrices in `values`.
[[nodiscard]] std::vector<float> transposed(std::vector<float> values, Index rows, Index columns);

/// The learning variables' slices of a flat buffer: the parameters, or their gradients.
[[nodiscard]] std::vector<NamedTensor> export_trained(Engine& engine, std::string_view buffer);

/// The inverse, from the file's tensors whose names begin with `prefix`.
void import_trained(Engine& engine, const SafetensorsFile& file, const std::string& prefix,
                    std::string_view buffer);

/// The parameters and the running statistics, or their averages.
[[nodiscard]] std::vector<NamedTensor> export_weights(Engine& engine, bool averaged = false);
/// The inverse for the averages.
void import_averages(Engine& engine, const SafetensorsFile& file, const std::string& prefix);
/// Fails, naming the file that was to be written, if a value is not finite.
void refuse_to_save_divergence(const std::vector<NamedTensor>& tensors,
                               const std::filesystem::path& path);

/// The averaged weights if it keeps an average. Refuses to save a value that is not finite.
void save_weights(Engine& engine, const ModelCard& card, const std::filesystem::path& path);

}  // namespace residua
