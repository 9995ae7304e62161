#pragma once

#include "train/engine.h"

// The host's part in the dropout layers.
namespace residua {

void write_dropout_scales(Engine& engine);
/// The masks are a function of the seed, the rank and the step.
void write_dropout_masks(Engine& engine, Index step);

}  // namespace residua
