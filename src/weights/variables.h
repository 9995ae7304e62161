// A network's variables as files hold them, under PyTorch's names and in its shapes.
#pragma once

#include "graph/network.h"
#include "weights/safetensors.h"

namespace residua {

[[nodiscard]] std::vector<Index> pytorch_dimensions(const Variable& variable);

/// Returns a tensor of the file. It is a data error unless it is there, of that shape, and finite.
[[nodiscard]] std::vector<float> checked_values(const SafetensorsFile& file,
                                                const std::string& name,
                                                const std::vector<Index>& dimensions);

/// Says how the file differs from having exactly the network's tensors, in their shapes. With
/// `but_head`, its last layers may be others, or absent.
[[nodiscard]] std::optional<std::string> misfit_of(const SafetensorsFile& file,
                                                   const Network& network, bool but_head = false);

}  // namespace residua
