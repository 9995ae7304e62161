#pragma once

#include "data/image_set.h"

// Bounds on what users and files may ask for. They keep every product of sizes within an Index.
namespace residua {

inline constexpr Index max_image_side = 8192;
inline constexpr Index max_batch_size = Index{1} << 20;
inline constexpr Index max_epochs = 1'000'000;
inline constexpr Index max_steps = 1'000'000'000'000;
inline constexpr Index max_threads = 1024;

inline constexpr Index max_scored_images = 100'000'000;

}  // namespace residua
