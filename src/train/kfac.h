#pragma once

#include "train/engine.h"
#include "train/safetensors.h"

// The host's part of K-FAC: choosing a step's programs, decomposing the factors and handing out the
// bases. The functions that move bases are collective.
namespace residua {

/// Starts a training step's last batch, with the gathering and decomposing that is due.
void start_kfac_step(Engine& engine, Index step);

/// The factors and every layer's bases, on rank 0, under the names that a checkpoint gives them.
[[nodiscard]] std::vector<NamedTensor> gather_kfac_state(Engine& engine);

/// The inverse. Only rank 0 gives a file, and only it gets the factors.
void scatter_kfac_state(Engine& engine, const SafetensorsFile* file);

}  // namespace residua
