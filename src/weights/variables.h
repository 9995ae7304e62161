// A network's variables as files hold them, under PyTorch's names and in its shapes.
#pragma once

#include "graph/network.h"
#include "weights/safetensors.h"

namespace residua {

[[nodiscard]] std::vector<Index> pytorch_dimensions(const Variable& variable);
/// Tells whether the variable belongs to the network's last layer.
[[nodiscard]] bool is_head(const Network& network, const Variable& variable);

/// Returns a tensor of the file. It is a data error unless it is there, of that shape, and finite.
[[nodiscard]] std::vector<float> checked_values(const SafetensorsFile& file,
                                                const std::string& name,
                                                const std::vector<Index>& dimensions);

/// Throws a data error unless the file has exactly the network's tensors, in their shapes. With
/// `but_head`, the last layer's shapes may differ.
void check_weights_fit(const SafetensorsFile& file, const Network& network, std::string_view model,
                       bool but_head = false);

}  // namespace residua
