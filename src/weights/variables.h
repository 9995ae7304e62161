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

/// Returns a variable's values in PyTorch's order. A filter that reads the image is adapted to the
/// network's channels if the file was trained on grey or RGB, as by timm's adapt_input_conv: for
/// one channel its own are added up, and for more they are repeated and scaled.
[[nodiscard]] std::vector<float> values_for(const SafetensorsFile& file, const Network& network,
                                            const Variable& variable);

/// Says how the file differs from having exactly the network's tensors, in shapes that
/// values_for() takes. With `but_head`, its last layers may be others, or absent.
[[nodiscard]] std::optional<std::string> misfit_of(const SafetensorsFile& file,
                                                   const Network& network, bool but_head = false);

}  // namespace residua
